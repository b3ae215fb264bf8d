"""Classifiers in scikit-learn's style, and their training from biopsy cores. See docs/cad-training.md."""

from usdx_logic.learning.fisher import FLD, GDAFLD, KFD, QFLD

__all__ = ["FLD", "GDAFLD", "KFD", "QFLD"]
