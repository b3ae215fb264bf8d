"""Regression and Bland-Altman analysis of paired measurements (Galluzzo, 4.3.1)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats


@dataclass(frozen=True)
class Agreement:
    """measured = slope * reference + intercept. Differences are measured minus reference; limits are at 1.96 SD."""

    slope: float
    intercept: float
    r: float
    bias: float
    limits: tuple[float, float]
    mean_absolute_error: float
    bias_p_value: float  # of the paired t-test


def agreement(measured: ArrayLike, reference: ArrayLike) -> Agreement:
    line = stats.linregress(reference, measured)
    differences = np.subtract(measured, reference)
    bias, spread = float(differences.mean()), 1.96 * float(differences.std(ddof=1))
    return Agreement(
        slope=float(line.slope),
        intercept=float(line.intercept),
        r=float(line.rvalue),
        bias=bias,
        limits=(bias - spread, bias + spread),
        mean_absolute_error=float(np.abs(differences).mean()),
        bias_p_value=float(stats.ttest_rel(measured, reference).pvalue),
    )
