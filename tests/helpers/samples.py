"""The engine's inputs, from plain arrays."""

import numpy as np

from skcde._data import Responses
from skcde._members import Features, Sample
from skcde.distributions import Support


def sample_of(X, y, groups=None, **options):
    y = np.asarray(y, float)
    rows = Responses(y, y, y, np.ones(len(y)), groups)
    return Sample(Features(X, X, X, 0 * y), rows, Support.unbounded(1), **options)
