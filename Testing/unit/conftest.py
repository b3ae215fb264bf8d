import pytest

from Testing.real_data import real_data_folder
from usdx_logic import UsdxError
from usdx_logic.compute import choose_device


@pytest.fixture(scope="session")
def data():
    """The folder of real cases."""
    folder = real_data_folder()
    if not folder.is_dir():
        pytest.skip("no real cases: set USDX_DATA")
    return folder


@pytest.fixture
def emulated_gpu():
    """Compiles every kernel it meets to a cubin, and runs its CUDA text on the host. Gives the CPU's exact bits."""
    pytest.importorskip("cupy")
    from Testing.gpu.emulator import EmulatedGpu

    return EmulatedGpu()


@pytest.fixture
def real_gpu():
    """For tests marked gpu. A real GPU fuses multiplies and adds, so it is close to the CPU and not equal."""
    try:
        return choose_device("cuda")
    except UsdxError as error:
        pytest.skip(str(error))


@pytest.fixture
def cluster():
    """Two Dask workers, reached over loopback."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as local:
        yield local
