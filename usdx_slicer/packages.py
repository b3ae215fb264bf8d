"""Installs, on first use and with the user's consent, the Python packages that Slicer does not bundle."""

import ctypes
import importlib
import importlib.metadata
import importlib.util
import platform
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import slicer
from slicer.i18n import tr as _

from usdx_logic import UsdxError

SOLVER_PACKAGES = ("numba>=0.62",)
SLICERS_OWN = ("numpy", "scipy", "SimpleITK", "vtk", "pydicom", "pillow", "packaging", "setuptools")


def requireSolver(device: str) -> None:
    """CuPy is a large download, so only asking for "cuda" offers it. "auto" then finds it."""
    if not _isInstalled("numba") and _macLacksNumba():
        raise UsdxError(_("On macOS, USDx needs Slicer 5.10: no release of numba fits this Slicer's NumPy."))
    needsCupy = device == "cuda" and importlib.util.find_spec("cupy") is None
    requirePackages([*SOLVER_PACKAGES, _cupyForDriver()] if needsCupy else SOLVER_PACKAGES)


def requirePackages(requirements: Sequence[str]) -> None:
    """Raise UsdxError unless these pip requirements are met, or the user agrees to install them and that works."""
    missing = [requirement for requirement in requirements if not _isInstalled(requirement)]
    if not missing:
        return
    names = ", ".join(missing)
    question = _("USDx needs {names}. Download and install into Slicer's Python now?").format(names=names)
    if not slicer.util.confirmOkCancelDisplay(question, _("Install Python packages")):
        raise UsdxError(_("Nothing was installed, and USDx cannot run without {names}.").format(names=names))
    try:
        _install(missing)
    except subprocess.CalledProcessError as error:
        message = _("{names} could not be installed. Check the network; pip's output is in Slicer's log.")
        raise UsdxError(message.format(names=names)) from error
    importlib.invalidate_caches()


def _install(requirements: list[str]) -> None:
    pins = [f"{name}=={version}" for name in SLICERS_OWN if (version := _installedVersion(name))]
    with tempfile.TemporaryDirectory() as folder, slicer.util.WaitCursor():
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("\n".join(pins), encoding="utf-8")
        # Slicer comes with no compiler, so pip must prefer an older wheel to a newer source release.
        slicer.util.pip_install([*requirements, "--only-binary=:all:", "--constraint", str(constraints)])


def _isInstalled(requirement: str) -> bool:
    from packaging.requirements import Requirement  # Too slow to import while Slicer starts.

    wanted = Requirement(requirement)
    version = _installedVersion(wanted.name)
    return version is not None and wanted.specifier.contains(version, prereleases=True)


def _installedVersion(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def _macLacksNumba() -> bool:
    """Slicer for macOS is an x86-64 build, and the last numba for those needs NumPy below 2.4."""
    return platform.system() == "Darwin" and platform.machine() == "x86_64" and _isInstalled("numpy>=2.4")


def _cupyForDriver() -> str:
    major = _driverCudaMajor()
    if major < 12:
        raise UsdxError(_("The GPU needs an NVIDIA driver for CUDA 12 or later, and none was found. Choose the CPU."))
    return f"cupy-cuda{min(major, 13)}x[ctk]>=14,<15"


def _driverCudaMajor() -> int:
    """0 where there is no driver."""
    version = ctypes.c_int(0)
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000
