"""The most accurate density that skcde can fit with no tuning."""

from ._auto_cde import AutoCDE

__all__ = ["AutoCDE"]
