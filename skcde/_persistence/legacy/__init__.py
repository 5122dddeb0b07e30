"""Retired classes that saved models of formats 1 and 2 hold.

They only predict, and are frozen with the constants that they read. Nothing imports
them but `restore`.
"""

from . import _auto, _chain, _marginal, _residual  # Registers their tags.
