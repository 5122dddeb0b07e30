import numpy as np
import pytest

from skcde._nn import Adam, Parameter, train


def pull_towards(x, target):
    def loss():
        x.grad += 2 * (x.value - target)
        return np.sum((x.value - target) ** 2)

    return loss


def test_adam_follows_the_published_update_on_clipped_gradients():
    x = Parameter([1.0, -2.0])
    adam = Adam([x])
    expected, m, v = x.value.copy(), 0, 0
    for t, grad in enumerate(np.random.default_rng(0).normal(size=(9, 2)), start=1):
        x.grad += grad
        adam.step(0.1)
        grad = grad / max(1, np.linalg.norm(grad))
        m, v = 0.9 * m + 0.1 * grad, 0.999 * v + 0.001 * grad**2
        expected -= 0.1 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    np.testing.assert_allclose(x.value, expected)


def test_adam_skips_a_gradient_that_is_not_finite():
    x = Parameter([1.0])
    adam = Adam([x])
    x.grad += np.inf
    adam.step(0.1)
    assert (x.value[0], x.grad[0]) == (1, 0)


def test_weight_decay_spares_biases():
    weight, bias = Parameter([[1.0]]), Parameter([1.0])
    Adam([weight, bias], weight_decay=1.0).step(0.1)
    assert (weight.value[0, 0], bias.value[0]) == (0.9, 1)


def test_train_finds_the_minimum_silently(capsys):
    x = Parameter([0.0, 0.0], np.float32)
    history = train([x], pull_towards(x, 3), None, max_iter=420, learning_rate=0.1)
    np.testing.assert_allclose(x.value, 3, atol=1e-3)
    assert (history.n_iter, len(history.loss_curve)) == (420, 9)
    assert capsys.readouterr() == ("", "")


def test_train_stops_early_at_the_best_held_out_value(capsys):
    x = Parameter([0.0])
    history = train(
        [x],
        pull_towards(x, 3),
        lambda: (x.value[0] - 1) ** 2,
        max_iter=5000,
        learning_rate=0.01,
        check_every=5,
        verbose=True,
    )
    assert history.n_iter < 300
    assert x.value[0] == pytest.approx(1, abs=0.03)
    assert "5000" in capsys.readouterr().err


def test_train_refuses_a_loss_that_is_never_finite():
    with pytest.raises(ValueError, match="not finite"):
        train([Parameter([0.0])], lambda: np.nan, None, max_iter=5, learning_rate=0.1)


@pytest.mark.parametrize(("margin", "expected"), [(0.5, 1), (1.5, 0)])
def test_train_keeps_the_start_unless_it_is_beaten_by_the_margin(margin, expected):
    x = Parameter([0.0])
    loss = pull_towards(x, 1)

    def held_out():
        return (x.value[0] - 1) ** 2

    train([x], loss, held_out, max_iter=200, learning_rate=0.1, margin=margin)
    assert x.value[0] == pytest.approx(expected, abs=1e-3)
