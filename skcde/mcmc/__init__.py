"""Markov chain Monte Carlo for targets that have no gradient."""

from ._chain import MCMCResult
from ._kernel_hmc import kernel_hmc
from ._metropolis import adaptive_metropolis, random_walk

__all__ = ["MCMCResult", "adaptive_metropolis", "kernel_hmc", "random_walk"]
