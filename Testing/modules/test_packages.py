import importlib.metadata
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import slicer

from usdx_logic import UsdxError
from usdx_slicer import packages


@pytest.fixture
def machine(monkeypatch):
    """A fresh Slicer 5.12, whose pip and dialogs only take notes."""
    state = SimpleNamespace(versions={"numpy": "2.4.6", "scipy": "1.17.1"}, agrees=True, questions=[], installs=[])

    def version(name):
        if name not in state.versions:
            raise importlib.metadata.PackageNotFoundError(name)
        return state.versions[name]

    def confirm(text, title):
        state.questions.append(text)
        return state.agrees

    def pip_install(arguments):
        state.installs.append(arguments)
        state.constraints = Path(arguments[arguments.index("--constraint") + 1]).read_text().split()

    monkeypatch.setattr(importlib.metadata, "version", version)
    monkeypatch.setattr(packages.importlib.util, "find_spec", state.versions.get)
    monkeypatch.setattr(packages.platform, "system", lambda: "Linux")
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", confirm)
    monkeypatch.setattr(slicer.util, "pip_install", pip_install)
    return state


def test_missing_packages_are_installed_with_slicers_own_pinned(machine):
    packages.requireSolver("auto")
    assert "numba" in machine.questions[0]
    assert machine.installs[0][:2] == ["numba>=0.62", "--only-binary=:all:"]
    assert machine.constraints == ["numpy==2.4.6", "scipy==1.17.1"]


def test_nothing_is_installed_without_consent(machine):
    machine.agrees = False
    with pytest.raises(UsdxError, match="cannot run without numba"):
        packages.requireSolver("auto")
    assert machine.installs == []


@pytest.mark.parametrize(("numba", "questions"), [("0.62.1", 0), ("0.60.0", 1)])
def test_the_user_is_asked_only_if_what_is_installed_is_too_old(machine, numba, questions):
    machine.versions.update(numba=numba)
    packages.requireSolver("cpu")
    assert len(machine.questions) == questions


def test_a_failed_installation_is_one_message(machine, monkeypatch):
    def offline(arguments):
        raise subprocess.CalledProcessError(1, "pip")

    monkeypatch.setattr(slicer.util, "pip_install", offline)
    with pytest.raises(UsdxError, match="could not be installed"):
        packages.requireSolver("auto")


@pytest.mark.parametrize(("cuda", "wheel"), [(12, "cupy-cuda12x"), (13, "cupy-cuda13x"), (14, "cupy-cuda13x")])
def test_asking_for_the_gpu_offers_the_cupy_that_fits_the_driver(machine, monkeypatch, cuda, wheel):
    monkeypatch.setattr(packages, "_driverCudaMajor", lambda: cuda)
    packages.requireSolver("cuda")
    assert f"{wheel}[ctk]>=14,<15" in machine.installs[0]


def test_cupy_is_not_downloaded_where_there_is_no_driver(machine, monkeypatch):
    def no_library(name):
        raise OSError(name)

    monkeypatch.setattr(packages.ctypes, "CDLL", no_library)
    with pytest.raises(UsdxError, match="NVIDIA driver"):
        packages.requireSolver("cuda")
    assert machine.installs == []


def test_a_mac_is_sent_from_slicer_5_12_to_5_10(machine, monkeypatch):
    monkeypatch.setattr(packages.platform, "system", lambda: "Darwin")
    monkeypatch.setattr(packages.platform, "machine", lambda: "x86_64")
    with pytest.raises(UsdxError, match=r"needs Slicer 5\.10"):
        packages.requireSolver("auto")
    machine.versions["numpy"] = "2.0.2"
    packages.requireSolver("auto")
    assert len(machine.installs) == 1
