"""The extension as it reaches users: built by CMake or loaded from a checkout, with its self-test and its manual."""

import re
import shutil
import subprocess
import sys

import pytest
import slicer
from PIL import Image

import LVLevelSet
from Testing.modules import scenes, screenshots
from Testing.modules.scenes import ROOT
from Testing.modules.ventricles import add_loop, plane_of

# Only what find_package(Slicer) must supply for files to be copied where Slicer's macro puts them.
SLICER_CONFIG = """
set(nothing "${CMAKE_BINARY_DIR}/nothing.cmake")
file(WRITE "${nothing}" "")
foreach(variable Slicer_USE_FILE Slicer_EXTENSION_GENERATE_CONFIG Slicer_EXTENSION_CPACK)
  set(${variable} "${nothing}")
endforeach()

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(ARG "WITH_SUBDIR;WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  set(destination "${CMAKE_BINARY_DIR}/qt-scripted-modules")
  if(ARG_WITH_SUBDIR)
    get_filename_component(folder "${CMAKE_CURRENT_SOURCE_DIR}" NAME)
    string(APPEND destination "/${folder}")
  endif()
  foreach(file ${ARG_SCRIPTS} ${ARG_RESOURCES})
    configure_file("${file}" "${destination}/${file}" COPYONLY)
  endforeach()
endfunction()
"""

# The host is imported from the checkout, which then leaves the path, so the module must find its packages itself.
OPEN_IN_A_FRESH_SLICER = """
import sys
from pathlib import Path

checkout, entry_file = sys.argv[1:]
sys.path.insert(0, checkout)
from Testing import host
sys.path.remove(checkout)
sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in str(finder).lower()]

host.start()
sys.modules.update(dict.fromkeys(["numba", "cupy", "scipy", "sklearn", "SimpleITK", "matplotlib"]))
host.load_module(Path(entry_file))
import slicer, usdx_logic
print(slicer.util.getModuleWidget(Path(entry_file).stem).ui.statusLabel.text, Path(usdx_logic.__file__).parents[1], sep="\\n")
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    if shutil.which("cmake") is None:
        pytest.skip("CMake is not installed")
    build = tmp_path_factory.mktemp("build")
    (build / "SlicerConfig.cmake").write_text(SLICER_CONFIG)
    subprocess.run(["cmake", "-S", ROOT, "-B", build, f"-DSlicer_DIR={build}"], check=True)
    return build / "qt-scripted-modules"


def files_in(folder, relative_to):
    files = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(relative_to) for path in files if path.name != "CMakeLists.txt"}


def open_in_a_fresh_slicer(entry_file):
    command = [sys.executable, "-P", "-c", OPEN_IN_A_FRESH_SLICER, ROOT, entry_file]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()


def test_cmake_ships_every_file_of_the_module_and_the_packages(installed):
    module = set().union(
        *(files_in(ROOT / name, ROOT / name) for name in ("LVLevelSet", "ProstateCAD", "TrackingSegmentation"))
    )
    packages = files_in(ROOT / "usdx_logic", ROOT) | files_in(ROOT / "usdx_slicer", ROOT)
    assert files_in(installed, installed) == module | packages


def test_the_installed_module_opens_before_numba_is_installed(installed):
    assert open_in_a_fresh_slicer(installed / "LVLevelSet.py") == ["Choose a volume.", str(installed)]


def test_the_installed_tissue_map_opens_before_numba_is_installed(installed):
    assert open_in_a_fresh_slicer(installed / "ProstateCAD.py")[0].startswith("Choose the RF volume")
    assert open_in_a_fresh_slicer(installed / "TrackingSegmentation.py")[0].startswith("Choose a TRUS")


def test_the_module_opens_from_a_checkout_before_numba_is_installed():
    assert open_in_a_fresh_slicer(ROOT / "LVLevelSet" / "LVLevelSet.py") == ["Choose a volume.", str(ROOT)]


def test_the_self_test_segments_a_phantom_and_spares_the_users_nodes():
    mine = scenes.add_points()
    LVLevelSet.LVLevelSetTest().runTest()
    assert len(scenes.nodes_of("Segmentation")) == 2
    assert mine.GetScene() is not None


def test_the_examples_in_the_manual_run(phases, beat, tmp_path):
    add_loop(plane_of(beat), beat.times_s)
    image, _ = scenes.vessel()
    scenes.add_volume(image)
    scenes.add_points(image.to_ras(scenes.VESSEL_SEED_IJK)).SetName("Seeds")
    console = {"getNode": slicer.util.getNode, "folder": tmp_path}
    for example in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "lvlevelset.md").read_text(), re.DOTALL):
        exec(example, console)
    assert console["corrected"].volumesMl != console["result"].volumesMl
    assert (console["chosen"].esFrame, console["exported"].parent) == (4, tmp_path)
    assert console["vessel"].volumeMl > 0


def test_the_picture_command_saves_each_panel_beside_its_views(panel, tmp_path):
    screenshots.save_pictures(tmp_path)
    for name in screenshots.PICTURES:
        with Image.open(tmp_path / f"{name}.png") as picture:
            assert picture.width > picture.height
            assert len(picture.getcolors(2**24)) > 500
