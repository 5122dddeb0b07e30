"""Meta-learners: trained on many tasks, conditioned on a few rows of a new one."""

from ._adapted import AdaptedEstimator
from ._base import MetaLearner
from ._meta_cde import MetaCDE
from ._meta_nn import MetaNN
from ._neural_process import NeuralProcess
from ._task_column import task_position

__all__ = [
    "AdaptedEstimator",
    "MetaCDE",
    "MetaLearner",
    "MetaNN",
    "NeuralProcess",
    "task_position",
]
