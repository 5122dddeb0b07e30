"""Scores and calibration checks for predicted distributions."""

from ._calibration import hpd_values, interval_coverage, interval_width, pit_values
from ._energy import energy_score
from ._losses import cde_loss, crps, log_likelihood, score_matching_loss
from ._scorers import get_scorer
from ._table import calibration_table, table_by_segment

__all__ = [
    "calibration_table",
    "cde_loss",
    "crps",
    "energy_score",
    "get_scorer",
    "hpd_values",
    "interval_coverage",
    "interval_width",
    "log_likelihood",
    "pit_values",
    "score_matching_loss",
]
