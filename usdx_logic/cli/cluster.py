"""--scheduler: joblib's work goes to a Dask cluster."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager

from usdx_logic.errors import UsdxError

_PATIENCE_S = 10


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster to run on, as tcp://HOST:PORT")


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Without an address, joblib keeps its own backend."""
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError as error:
        raise UsdxError('--scheduler needs Dask: in the USDx folder, pip install ".[dask]".') from error
    try:
        client = Client(address, timeout=_PATIENCE_S)
    except (OSError, ValueError) as error:
        raise UsdxError(f"No Dask scheduler answers at {address}.") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=6 * _PATIENCE_S)
        except TimeoutError as error:
            raise UsdxError(f"The Dask cluster at {address} has no workers.") from error
        with joblib.parallel_config(backend="dask", n_jobs=-1):
            yield
