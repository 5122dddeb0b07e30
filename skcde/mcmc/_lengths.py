"""How jumps learn their length, and paths their duration."""

import math

import numpy as np

_PROBE = 0.25  # Trial lengths are this far above and below the current log length.
_HOPELESS, _PATIENCE = -20.0, 15
_QUARTER_TURN, _LONGEST = math.pi / 2, 4 * math.pi  # The latter suits a winding ridge.


class JumpLength:
    """A length that climbs the expected squared jump, ever more slowly.

    The usual rule, a target for the acceptance rate, shrinks the length to nothing
    when noise in the target keeps the rate below it however short the jump.
    """

    def __init__(self, length: float, longest: float = math.inf) -> None:
        self.length, self.longest = length, longest
        self._n_updates = self._n_hopeless = 0
        self._acceptance = 0.3

    @property
    def _sign(self) -> int:
        return 1 if self._n_updates % 2 else -1

    @property
    def _gain(self) -> float:
        return 2 * (20 + self._n_updates) ** -0.75

    @property
    def trial(self) -> float:
        """The length to try next: by turns longer and shorter."""
        return self.length * math.exp(self._sign * _PROBE)

    def update(self, log_ratio: float, size: float = 1.0) -> None:
        """Learn from a jump whose squared length was `size` times that of `trial`."""
        acceptance = size * math.exp(min(log_ratio, 0.0))
        reward = acceptance * math.exp(2 * self._sign * _PROBE) / self._acceptance
        move = self._sign * min(reward, 10.0)
        self._n_hopeless = self._n_hopeless + 1 if log_ratio < _HOPELESS else 0
        if self._n_hopeless >= _PATIENCE:
            move = -5.0
        self._n_updates += 1
        self.length = min(self.length * math.exp(self._gain * move), self.longest)
        self._acceptance += 0.02 * (max(acceptance, 0.01) - self._acceptance)


class Duration(JumpLength):
    """The duration of a path: no longer than it needs to end at an uncorrelated point.

    That is a quarter turn on a whitened Gaussian, and longer round a bend. Beyond it
    the jump still grows, but the chain only swings from side to side.
    """

    def __init__(self) -> None:
        super().__init__(1.0, longest=_QUARTER_TURN)
        self.affordable = math.inf

    def draw(self, rng: np.random.Generator) -> float:
        """Return `trial`, jittered if long: a whole turn would end at its start."""
        jitter = 0.5 * max(1 - _QUARTER_TURN / self.length, 0.0)
        return self.trial * rng.uniform(1 - jitter, 1 + jitter)

    def limit(self, start: np.ndarray, end: np.ndarray, log_ratio: float) -> None:
        """Move the limit towards zero correlation of paths' whitened ends."""
        correlation = 2 * (start @ end) / (start @ start + end @ end)
        move = self._gain * math.exp(min(log_ratio, 0.0)) * correlation
        # A limit that ran ahead of the length would let it skip the first zero.
        longest = min(self.longest * math.exp(move), self.length * math.exp(_PROBE))
        self.longest = max(min(longest, self.affordable, _LONGEST), _QUARTER_TURN)
