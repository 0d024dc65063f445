"""What must be so before the extension is loaded."""

import ctypes
import os

import torch

from tarry._built_for import ONEDNN_LIBRARY, TORCH_VERSION

# The extension is built on PyTorch's C++ interface, which changes with every release.
if torch.__version__.partition("+")[0] != TORCH_VERSION.partition("+")[0]:
    raise ImportError(
        f"tarry was built for PyTorch {TORCH_VERSION}, and this is {torch.__version__}. "
        "Build it again: pip install --force-reinstall --no-deps --no-build-isolation ."
    )

# PyTorch has a oneDNN of its own and exports a few of its initialisers. Loaded together with the
# extension, ours would bind to those, and never be initialised itself.
ctypes.CDLL(ONEDNN_LIBRARY, os.RTLD_NOW | os.RTLD_LOCAL)
