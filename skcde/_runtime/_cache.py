"""Keep what can be recomputed out of pickles."""

from functools import cached_property
from typing import Any


class Uncached:
    """Mixin that pickles an object without the values of its cached properties."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }
