"""Density and conditional density estimation for scikit-learn."""

__version__ = "0.1.0"
