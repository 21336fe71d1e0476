"""95% intervals and tests, in which one trial is one observation."""

from swarmlens.stats.estimate import Estimate, Z, columns, from_columns, student
from swarmlens.stats.fit_error import fit_stretch, refit_margin
from swarmlens.stats.means import count_mean, mean, proportion, widened_t, wilson
from swarmlens.stats.p_values import gaffke_p_value, holm
from swarmlens.stats.prediction_powered import corrected
from swarmlens.stats.raters import RatingPairs, agreement_shares, kappa
from swarmlens.stats.resampling import bootstrap, percentile_interval, seed_resamples, unseen_bound
from swarmlens.stats.sequences import confidence_sequence
from swarmlens.stats.shares import Share, area_under_roc, share, share_difference

__all__ = [
    "Estimate",
    "RatingPairs",
    "Share",
    "Z",
    "agreement_shares",
    "area_under_roc",
    "bootstrap",
    "columns",
    "confidence_sequence",
    "corrected",
    "count_mean",
    "fit_stretch",
    "from_columns",
    "gaffke_p_value",
    "holm",
    "kappa",
    "mean",
    "percentile_interval",
    "proportion",
    "refit_margin",
    "seed_resamples",
    "share",
    "share_difference",
    "student",
    "unseen_bound",
    "widened_t",
    "wilson",
]
