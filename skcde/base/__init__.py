"""What all estimators share: their life cycle, their public methods, and tuning."""

from .._data import Dataset, Needs, is_auto
from ._background import Background, effective_rows, least_share
from ._bandwidths import Depth, best_bandwidths
from ._conditional import ConditionalDensityEstimator
from ._delegation import (
    fit_rows,
    fit_weighted,
    innermost,
    seeded_clone,
    takes_censoring,
    time_ordered_clone,
)
from ._life_cycle import Estimator
from ._observed import ObservedModel, distribution_of
from ._parameters import (
    AUTO,
    BANDWIDTH,
    COUNT,
    POSITIVE,
    column_bandwidths,
    feature_bandwidths,
    layer_sizes,
)
from ._penalties import Choice, PenaltyPath, best_choice, best_penalty, map_folds
from ._preset import Preset
from ._tuning import (
    FIRST_BANDWIDTH,
    MAX_TARGET_BANDWIDTH,
    SearchRange,
    feature_range,
    fitted_points,
    fold_mean,
    robust_mean,
    robust_mean_gradient,
    shared_parts,
    target_range,
)
from ._unconditional import DensityEstimator
from ._validation import mean_score, validated_table, validated_targets, validated_y
