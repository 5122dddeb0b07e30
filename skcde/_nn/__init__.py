"""Small neural networks in NumPy, with explicit backward passes.

A model holds a list of `Parameter`. Its loss function runs the forward pass and
adds to each ``Parameter.grad``; `train` or `Adam` then moves the values.
"""

from ._adam import Adam, cosine_decay
from ._layers import MLP, Linear, Parameter, gradient_error
from ._train import History, train

__all__ = [
    "MLP",
    "Adam",
    "History",
    "Linear",
    "Parameter",
    "cosine_decay",
    "gradient_error",
    "train",
]
