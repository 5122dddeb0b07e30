"""Observations go in once: rows, weights, groups, folds, features and kinds of y."""

from .._tables import is_missing
from ._censored import censored
from ._columns import Columns, read_columns
from ._dataset import Dataset
from ._dates import Calendar
from ._declarations import (
    Declaration,
    check_values,
    is_auto,
    parsed_support,
    per_column,
)
from ._encoder import FeatureEncoder, fit_encoder
from ._folds import Folds, fold_labels, partition, renumbered, trimmed, uses_groups
from ._gaps import N_IMPUTATIONS, Imputing, imputations
from ._labels import factorized, places_among
from ._outcome import Outcome, fit_outcome
from ._prepare import (
    Arguments,
    Needs,
    assembled,
    prepared,
    warn_of_ties,
    without_tie_warnings,
)
from ._responses import LEAST_ERROR, Responses, differences, n_out_of_fold
from ._rows import resampled, row_labels, validated_groups, validated_weights
from ._scaling import (
    NORMAL_INTERDECILE_RANGE,
    Compression,
    Logarithms,
    bulk_units,
    quantiles,
    robust_scale,
    rounded,
    winsorized,
)
from ._ties import find_heaps, find_steps, is_discrete, median_gap, spread_out, tally
from ._times import kind_of_times
