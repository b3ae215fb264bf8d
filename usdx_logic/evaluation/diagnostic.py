"""Diagnostic figures with 95 % intervals from a bootstrap over patients, since a patient's samples are alike."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    """Both are None if the figure cannot be computed."""

    value: float | None
    interval: tuple[float, float] | None


class PatientBootstrap:
    """Patients are numbers. Every figure uses the same resamples."""

    def __init__(self, patients: np.ndarray, rng: np.random.Generator) -> None:
        self._patients = np.unique(patients)
        count = len(self._patients)
        resamples = rng.multinomial(count, np.full(count, 1 / count), _RESAMPLES)
        self._weights = np.vstack([np.ones(count), resamples])  # how often each patient is drawn; first, as they are

    def share(self, patients: np.ndarray, these: np.ndarray, among: np.ndarray) -> Estimate:
        """Of the samples in the mask `among`, the share that is also in the mask `these`."""
        counts = (self._per_patient(patients[mask]) for mask in (these & among, among))
        return _estimate(*(self._weights @ count for count in counts))

    def auroc(self, patients: np.ndarray, scores: np.ndarray, positive: np.ndarray, folds: np.ndarray) -> Estimate:
        """Only samples of the same fold are compared, since the scores of different models are not on one scale."""
        wins, pairs = np.zeros((2, len(self._patients), len(self._patients)))
        for fold in np.unique(folds):
            highs, lows = (folds == fold) & positive, (folds == fold) & ~positive
            high_scores, high_patients, low_scores, low_patients = (
                scores[highs],
                patients[highs],
                scores[lows],
                patients[lows],
            )
            for patient in np.unique(low_patients):
                own = np.sort(low_scores[low_patients == patient])
                beaten = (np.searchsorted(own, high_scores, "left") + np.searchsorted(own, high_scores, "right")) / 2
                wins[:, np.searchsorted(self._patients, patient)] = self._per_patient(high_patients, beaten)
            pairs += np.outer(self._per_patient(high_patients), self._per_patient(low_patients))
        return _estimate(*(np.sum(self._weights @ table * self._weights, axis=1) for table in (wins, pairs)))

    def _per_patient(self, patients: np.ndarray, amounts: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(np.searchsorted(self._patients, patients), amounts, len(self._patients))


def _estimate(parts: np.ndarray, wholes: np.ndarray) -> Estimate:
    if not wholes[0]:
        return Estimate(None, None)
    shares = parts[wholes > 0] / wholes[wholes > 0]
    low, high = np.percentile(shares[1:], [2.5, 97.5]).tolist()
    return Estimate(float(shares[0]), (low, high))
