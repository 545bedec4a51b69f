"""A wheel built from the sdist has the whole product, and puts nothing else in site-packages."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_has_every_module_and_only_condorlet_at_top_level(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "*.egg-info", "build"))
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    wanted = {
        os.path.relpath(os.path.join(folder, name), source)
        for folder, _, names in os.walk(source / "condorlet", followlinks=True)
        for name in names
        if "__pycache__" not in folder
    }
    assert "condorlet/schedd/service.py" in wanted
    assert packed == wanted
