"""What must be so before the extension is loaded."""

import torch

from tarry._built_for import TORCH_VERSION

# The extension is built on PyTorch's C++ interface, which changes with every release.
if torch.__version__.partition("+")[0] != TORCH_VERSION.partition("+")[0]:
    raise ImportError(
        f"tarry was built for PyTorch {TORCH_VERSION}, and this is {torch.__version__}. "
        "Build it again: pip install --force-reinstall --no-deps --no-build-isolation ."
    )
