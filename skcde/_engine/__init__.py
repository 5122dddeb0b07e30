"""The engine: a `Chain` of factors, each an `Outcome` and a `Stack`."""

from ._atoms import AtomModel
from ._chain import Chain, fit_chain
from ._exposed import Exposed, fit_exposed
from ._factor import Factor
from ._factor_fit import Recipe, fit_factor
from ._links import as_parents, linked_atoms
from ._novelty import Layout, Novelty, remoteness
from ._table import Table, coded
from ._warp import best_warp
from ._weights import Scores, fit_weights
