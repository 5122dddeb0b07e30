import pickle

import numpy as np
import pytest
from gradients import gradient_error

from skcde._nn import MLP, Parameter


@pytest.mark.parametrize("activation", ["tanh", "relu"])
@pytest.mark.parametrize("sizes", [[3, 2], [3, 5, 4, 2]])
@pytest.mark.parametrize("leading", [(7,), (2, 7)])
def test_backward_matches_finite_differences(activation, sizes, leading):
    rng = np.random.default_rng(0)
    network = MLP(sizes, rng, activation)
    for layer in network.layers:
        layer.bias.value += 0.1
    X = Parameter(rng.normal(size=(*leading, 3)))

    def loss():
        out, tape = network.forward(X.value)
        X.grad += network.backward(tape, np.cos(out), input_grad=True)
        return np.sin(out).sum()

    assert gradient_error(loss, [X, *network.parameters]) < 1e-6


def test_gradient_error_catches_a_wrong_gradient():
    x = Parameter([1.0, 2.0])

    def loss():
        x.grad += x.value
        return np.sum(x.value**2)

    assert gradient_error(loss, [x]) == pytest.approx(0.5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float32_network_answers_in_the_dtype_of_its_input(dtype):
    network = MLP([3, 4, 2], np.random.default_rng(0), dtype=np.float32)
    assert network(np.ones((5, 3), dtype)).dtype == dtype


def test_pickle_keeps_values_and_drops_gradients():
    parameter = Parameter([1.0, 2.0])
    parameter.grad += 1
    loaded = pickle.loads(pickle.dumps(parameter))
    assert loaded.value.tolist() == [1, 2]
    assert loaded.grad.tolist() == [0, 0]
