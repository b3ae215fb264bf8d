"""The examples of the pages that use neither Slicer nor a module's own files, and every link between pages."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from usdx_logic import Image, write_image
from usdx_logic.cli import main
from usdx_logic.phantoms import echo_exam
from usdx_logic.phantoms.blob import noisy_blob

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert found
    return found


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    ed, es = echo_exam(2, spacing_mm=1.7).frames
    for name, image in (("ED", ed), ("ES", es), ("vessels", noisy_blob(32)[0])):
        write_image(image, folder / f"{name}.nrrd")
    for name, axis in (("four", 1), ("two", 2)):
        planes = [frame.array.take(frame.array.shape[axis] // 2, axis) for frame in (ed, ed, es, es, ed)]
        write_image(Image(np.array(planes), np.diag([1.7, 1.7, 1, 1])), folder / f"{name}.nii.gz")
    return folder


@pytest.mark.parametrize("page", ["docs/library.md", "docs/kernels.md"])
def test_the_python_examples_run(page, files, monkeypatch):
    monkeypatch.chdir(files)
    script = files / f"{Path(page).stem}.py"  # a kernel's source must be in a file
    script.write_text("\n".join(blocks(page, "python")), encoding="utf-8")
    exec(compile(script.read_text(encoding="utf-8"), script, "exec"), {"__name__": "builtins"})


@pytest.mark.parametrize("page", ["docs/command-line.md", "README.md"])
def test_the_commands_run(page, files, monkeypatch):
    monkeypatch.chdir(files)
    commands = [shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines()]
    jobs = [arguments for _, *arguments in commands if arguments[0] not in ("test", "lint", "bench")]
    assert [main(arguments) for arguments in jobs] == [0] * len(jobs)


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
