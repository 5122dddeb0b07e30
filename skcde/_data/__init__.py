"""Observations go in once: rows, weights, groups, folds, features and kinds of y."""

from ._censored import censored
from ._columns import Columns, factorized, is_missing, read_columns
from ._dataset import Dataset
from ._declarations import (
    Declaration,
    check_values,
    is_auto,
    parsed_support,
    per_column,
)
from ._encoder import FeatureEncoder, fit_encoder
from ._folds import (
    Folds,
    fold_labels,
    partition,
    tuning_folds,
    uses_groups,
)
from ._prepare import (
    Arguments,
    Needs,
    assembled,
    prepared,
    warn_of_ties,
    without_tie_warnings,
)
from ._rows import resampled, row_counts, row_labels, validated_weights
from ._scaling import (
    NORMAL_INTERDECILE_RANGE,
    Compression,
    bulk_units,
    quantiles,
    robust_scale,
    rounded,
    winsorized,
)
from ._target import Target
from ._ties import find_heaps, find_steps, is_discrete, median_gap, tally

__all__ = [
    "NORMAL_INTERDECILE_RANGE",
    "Arguments",
    "Columns",
    "Compression",
    "Dataset",
    "Declaration",
    "FeatureEncoder",
    "Folds",
    "Needs",
    "Target",
    "assembled",
    "bulk_units",
    "censored",
    "check_values",
    "factorized",
    "find_heaps",
    "find_steps",
    "fit_encoder",
    "fold_labels",
    "is_auto",
    "is_discrete",
    "is_missing",
    "median_gap",
    "parsed_support",
    "partition",
    "per_column",
    "prepared",
    "quantiles",
    "read_columns",
    "resampled",
    "robust_scale",
    "rounded",
    "row_counts",
    "row_labels",
    "tally",
    "tuning_folds",
    "uses_groups",
    "validated_weights",
    "warn_of_ties",
    "winsorized",
    "without_tie_warnings",
]
