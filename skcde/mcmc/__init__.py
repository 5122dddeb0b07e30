"""Markov chain Monte Carlo for targets that have no gradient."""

from ._kernel_hmc import kernel_hmc
from ._metropolis import adaptive_metropolis, random_walk
from ._result import MCMCResult

__all__ = ["MCMCResult", "adaptive_metropolis", "kernel_hmc", "random_walk"]
