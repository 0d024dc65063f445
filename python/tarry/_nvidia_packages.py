"""Shows the runtime where pip keeps NVIDIA's libraries, which is off the loader's path."""

import importlib.util
from pathlib import Path

from tarry import _bridge


def library_folders() -> list[Path]:
    """`nvidia` is a namespace package, so it may have a part in each folder of `sys.path`."""
    package = importlib.util.find_spec("nvidia")
    parts = (package and package.submodule_search_locations) or []
    return [Path(part, name, "lib") for part in parts for name in ("cu13", "cudnn", "nccl")]


def register() -> None:
    for folder in library_folders():
        _bridge.add_cuda_library_folder(str(folder))
