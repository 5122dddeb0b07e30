"""Baselines that are fitted with neural networks."""

from ._dde import DDE
from ._mixture_network import MixtureDensityNetwork
from ._rnade import RNADE

__all__ = ["DDE", "RNADE", "MixtureDensityNetwork"]
