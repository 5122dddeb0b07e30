"""Prediction regions whose coverage holds whether or not the model is right."""

from ._region import ConformalRegion

__all__ = ["ConformalRegion"]
