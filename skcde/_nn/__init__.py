"""Small neural networks in NumPy, with explicit backward passes.

A model holds a list of `Parameter`. Its loss function runs the forward pass and
adds to each ``Parameter.grad``; `train` or `Adam` then moves the values.
"""

from ._circles import circle_columns, circle_features, through_circles
from ._gaussians import LOG_FLOOR, folded_log_likelihood, softmax_and_log_sum
from ._layers import MLP, Linear, Parameter
from ._train import Adam, History, check_network_memory, cosine_decay, train
