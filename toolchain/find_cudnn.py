"""Prints the folders of cuDNN's headers for the build, a line each.

NVIDIA ships the C++ front end in a Python package. If this Python lacks the right release of it,
pip fetches that into the cache, once. The library's own headers are printed if pip has them too.
"""

import os
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

FRONT_END = "nvidia-cudnn-frontend"
# pyproject.toml names the same release.
RELEASE = "1.18.0"


def front_end() -> Path:
    for package in distributions(name=FRONT_END):
        if package.version == RELEASE:
            return Path(str(package.locate_file("include")))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tarry-dev")
    # One of the headers finds another through this folder's name.
    folder = cache / f"cudnn-frontend-{RELEASE}" / "include"
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as download:
        # The headers are the same in the wheel for any Python.
        options = ["--no-deps", "--only-binary=:all:", "--python-version=3.12"]
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", download]
        subprocess.run([*pip, *options, f"{FRONT_END}=={RELEASE}"], check=True, stdout=sys.stderr)
        # Another build may have got there meanwhile.
        if not folder.is_dir():
            Path(download, "include").rename(folder)
    return folder


print(front_end())
for library in distributions(name="nvidia-cudnn-cu13"):
    print(library.locate_file("nvidia/cudnn/include"))
