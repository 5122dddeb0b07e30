"""Generators of the papers' synthetic data, each with its true density."""

from ._shapes import make_grid, make_ring
from ._tasks import make_cosine_tasks, make_two_gp_tasks

__all__ = ["make_cosine_tasks", "make_grid", "make_ring", "make_two_gp_tasks"]
