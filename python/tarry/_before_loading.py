"""Chooses the extension that was built for this PyTorch, whose C++ interface changes with every
release."""

import sys
from pathlib import Path

import torch

_BRIDGES = Path(__file__).with_name("_bridges")
_version = torch.__version__.partition("+")[0]

if not (_BRIDGES / _version).is_dir():
    built_for = " and ".join(sorted(each.name for each in _BRIDGES.glob("*")))
    raise ImportError(
        f"tarry was built for PyTorch {built_for}, and this is {torch.__version__}. "
        "Build it again: pip install --force-reinstall --no-deps --no-build-isolation ."
    )
sys.modules["tarry"].__path__.append(str(_BRIDGES / _version))
