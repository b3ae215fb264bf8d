"""Galluzzo's table 3.2: SelfCo3's test error on nine UCI sets at four label rates. It takes about ten minutes."""

import numpy as np
from joblib import Parallel, delayed
from scipy.io import arff
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier

from Testing.benchmarks.measure import print_table
from Testing.real_data import real_data_folder
from usdx_logic.learning import SelfCo3

SPLITS = 10
RATES = (0.2, 0.4, 0.6, 0.8)
PRINTED = {  # the thesis's final errors at those rates
    "australian.dat": (0.188, 0.145, 0.167, 0.143),
    "bupa.data": (0.344, 0.311, 0.311, 0.283),
    "colic.arff": (0.206, 0.228, 0.189, 0.206),
    "diabetes.arff": (0.356, 0.336, 0.300, 0.318),
    "credit.g.arff": (0.252, 0.254, 0.256, 0.244),
    "ionosphere.arff": (0.140, 0.107, 0.102, 0.064),
    "kr.vs.kp.arff": (0.047, 0.016, 0.014, 0.010),
    "tic-tac-toe.arff": (0.049, 0.036, 0.032, 0.028),
    "wdbc.data": (0.046, 0.043, 0.046, 0.025),
}


def load(path):
    """Features as numbers, which of them are categories, and the classes."""
    if path.suffix == ".arff":
        rows, description = arff.loadarff(path)
        *columns, classes = (rows[name] for name in description.names())
        is_category = [column.dtype.kind == "S" for column in columns]
        columns = [np.unique(c, return_inverse=True)[1] if c.dtype.kind == "S" else c for c in columns]
        return np.column_stack(columns), np.array(is_category), np.unique(classes, return_inverse=True)[1]
    cells = np.loadtxt(path, str, delimiter=None if path.suffix == ".dat" else ",", skiprows=int(path.stem == "bupa"))
    features, classes = (cells[:, 2:], cells[:, 1]) if path.stem == "wdbc" else (cells[:, :-1], cells[:, -1])
    return (
        np.where(features == "NA", "nan", features).astype(float),
        np.zeros(features.shape[1], bool),
        np.unique(classes, return_inverse=True)[1],
    )


def errors(features, is_category, classes, rate, seed):
    """SelfCo3; its chosen classifier on the labelled part only; and scikit-learn's self-training of the same SVM."""
    pool, test, pool_classes, truth = train_test_split(
        features, classes, test_size=0.25, stratify=classes, random_state=seed
    )
    encoder = make_column_transformer(
        (OneHotEncoder(drop="if_binary", handle_unknown="infrequent_if_exist", min_frequency=3), is_category),
        (make_pipeline(SimpleImputer(), StandardScaler()), ~is_category),
        sparse_threshold=0,
    )
    pool, test = encoder.fit_transform(pool), encoder.transform(test)
    known, _ = train_test_split(np.arange(len(pool)), train_size=rate, stratify=pool_classes, random_state=seed)
    partial = np.full(len(pool), -1)
    partial[known] = pool_classes[known]

    ours = SelfCo3(random_state=seed).fit(pool, partial)
    alone = clone(ours.best_estimator_).fit(pool[known], partial[known])
    peer = SelfTrainingClassifier(CalibratedClassifierCV(clone(ours.estimators_[0]), cv=3, ensemble=False), max_iter=5)
    return [np.mean(fitted.predict(test) != truth) for fitted in (ours, alone, peer.fit(pool, partial))]


def main(device):
    folder = real_data_folder() / "uci"
    if not folder.is_dir():
        print("\nNo UCI sets: set USDX_DATA.")
        return
    sets = {name: load(folder / name) for name in PRINTED}
    header = ["Set", *(f"{rate:.0%} labelled" for rate in RATES)]
    found = []

    def rows():
        for name, data in sets.items():
            runs = Parallel(device.lanes)(
                delayed(errors)(*data, rate, seed) for rate in RATES for seed in range(SPLITS)
            )
            found.append(np.reshape(runs, (len(RATES), SPLITS, 3)))
            yield _row(name.rpartition(".")[0], PRINTED[name], found[-1].mean(axis=1))
        yield _row("Mean", np.mean([*PRINTED.values()], axis=0), np.mean(found, axis=(0, 2)))
        gains = np.mean(found, axis=0) @ [-1, 1, 0]
        yield "Error saved by unlabelled data", *(f"{g.mean():.4f} ± {g.std(ddof=1) / SPLITS**0.5:.4f}" for g in gains)

    print_table("Test error: printed / SelfCo3 / labelled part only / SelfTrainingClassifier", header, rows())


def _row(name, printed, measured):
    return name, *(" / ".join(f"{error:.3f}"[1:] for error in (p, *m)) for p, m in zip(printed, measured, strict=True))
