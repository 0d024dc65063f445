import os
from pathlib import Path

import lit.formats

config.name = "passes"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".txtpb"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = lit_config.params["scratch"]
config.environment["PATH"] = os.pathsep.join(
    [lit_config.params["tools"], config.environment["PATH"]]
)
# A build without the CUDA Toolkit has no thunks for a GPU.
if lit_config.params["cuda"] == "true":
    config.available_features.add("cuda")
