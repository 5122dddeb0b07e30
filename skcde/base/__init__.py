"""What all estimators share: their life cycle, their public methods, and tuning."""

from .._data import Dataset, Needs, is_auto
from ._conditional import ConditionalDensityEstimator
from ._delegation import fit_weighted, innermost, seeded_clone
from ._life_cycle import Estimator
from ._observed import AtomModel, ObservedModel, distribution_of
from ._parameters import (
    AUTO,
    BANDWIDTH,
    COUNT,
    POSITIVE,
    column_bandwidths,
    feature_bandwidths,
    layer_sizes,
)
from ._tuning import (
    MAX_TARGET_BANDWIDTH,
    SearchRange,
    best_bandwidths,
    feature_range,
    robust_mean,
    target_range,
)
from ._unconditional import DensityEstimator, JointModel
from ._validation import (
    mean_score,
    validated_table,
    validated_targets,
    validated_X,
    validated_y,
)

__all__ = [
    "AUTO",
    "BANDWIDTH",
    "COUNT",
    "MAX_TARGET_BANDWIDTH",
    "POSITIVE",
    "AtomModel",
    "ConditionalDensityEstimator",
    "Dataset",
    "DensityEstimator",
    "Estimator",
    "JointModel",
    "Needs",
    "ObservedModel",
    "SearchRange",
    "best_bandwidths",
    "column_bandwidths",
    "distribution_of",
    "feature_bandwidths",
    "feature_range",
    "fit_weighted",
    "innermost",
    "is_auto",
    "layer_sizes",
    "mean_score",
    "robust_mean",
    "seeded_clone",
    "target_range",
    "validated_X",
    "validated_table",
    "validated_targets",
    "validated_y",
]
