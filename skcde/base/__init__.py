"""What all estimators share: validation, units, tuning and the public methods."""

from .._persistence import FORMAT_VERSION
from ._conditional import ConditionalDensityEstimator
from ._life_cycle import Estimator
from ._parameters import (
    AUTO,
    BANDWIDTH,
    COUNT,
    POSITIVE,
    column_bandwidths,
    is_auto,
    layer_sizes,
    parsed_support,
)
from ._seeding import seeded_clone
from ._steadying import inlier_units, rounded, without_outliers
from ._ties import resolution, row_groups
from ._tuning import (
    MAX_TARGET_BANDWIDTH,
    Folds,
    SearchRange,
    best_bandwidths,
    feature_range,
    robust_mean,
    robust_scale,
    target_range,
    tuning_folds,
)
from ._unconditional import DensityEstimator, JointModel
from ._validation import mean_score, validated_targets, validated_X, validated_y

__all__ = [
    "AUTO",
    "BANDWIDTH",
    "COUNT",
    "FORMAT_VERSION",
    "MAX_TARGET_BANDWIDTH",
    "POSITIVE",
    "ConditionalDensityEstimator",
    "DensityEstimator",
    "Estimator",
    "Folds",
    "JointModel",
    "SearchRange",
    "best_bandwidths",
    "column_bandwidths",
    "feature_range",
    "inlier_units",
    "is_auto",
    "layer_sizes",
    "mean_score",
    "parsed_support",
    "resolution",
    "robust_mean",
    "robust_scale",
    "rounded",
    "row_groups",
    "seeded_clone",
    "target_range",
    "tuning_folds",
    "validated_X",
    "validated_targets",
    "validated_y",
    "without_outliers",
]
