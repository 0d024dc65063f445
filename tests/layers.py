"""Holds the direction of includes, and keeps the choice of a device's kind in one place."""

import re
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# A folder may include its own files and those of later rows. Folders in one row do not meet.
LAYERS = [
    ["python/bridge", "tools"],
    ["python/lowerings"],
    ["lazy/diagnostics", "lazy/distributed"],
    ["lazy/nn", "lazy/optim"],
    ["lazy/files"],
    ["lazy/ops"],
    ["lazy/autograd"],
    ["lazy/recording"],
    ["engine"],
    ["lowering", "runtime"],
    ["alias_analysis"],
    ["mlir_dialect", "inspection"],
    ["executable"],
    ["support"],
    ["graph"],
    ["include/tarry"],
]
# The `tarry` command is also the Python package's.
EXCEPTIONS = {("python/bridge/module.cc", "tools/command.h")}
DEPTHS = {folder: depth for depth, row in enumerate(LAYERS) for folder in row}
WITH_MLIR = ("lowering/", "alias_analysis/", "mlir_dialect/", "tools/")
MAY_ASK_FOR_CUDA = ("engine/backends.cc", "include/tarry/device.h")


def layer_of(path):
    return next((folder for folder in DEPTHS if path.startswith(folder + "/")), None)


def path_of(header, includer):
    if "/" not in header:
        return str(Path(includer).with_name(header))
    return "include/" + header if header.startswith("tarry/") else header


def sources():
    tops = {folder.split("/")[0] for folder in DEPTHS}
    found = (path for top in sorted(tops) for path in (ROOT / top).rglob("*"))
    return {
        str(path.relative_to(ROOT)): path.read_text()
        for path in found
        if path.suffix in (".h", ".cc") and path.parent.name != "pch"
    }


def faults_in(path, text):
    if (own := layer_of(path)) is None:
        return [f"{path} is in no layer"]
    faults = []
    for header in re.findall(r'#include "([^"]+)"', text):
        other = layer_of(path_of(header, path))
        points_down = other is not None and (other == own or DEPTHS[other] > DEPTHS[own])
        if not points_down and (path, header) not in EXCEPTIONS:
            faults.append(f"{path} includes {header}")
    if re.search(r'#include [<"]mlir[/_]', text) and not path.startswith(WITH_MLIR):
        faults.append(f"{path} includes MLIR")
    if "is_cuda()" in text and path not in MAY_ASK_FOR_CUDA:
        faults.append(f"{path} asks whether a device is a GPU")
    return faults


class Layers(unittest.TestCase):
    def test_the_tree_keeps_them(self):
        files = sources()
        self.assertEqual({layer_of(path) for path in files} - {None}, set(DEPTHS))
        self.assertEqual([f for path, text in files.items() for f in faults_in(path, text)], [])

    def test_each_kind_of_breach_is_seen(self):
        for path, text in [
            ("lowering/export.cc", '#include "runtime/device.h"'),
            ("lazy/autograd/node.cc", '#include "lazy/ops/arithmetic.h"'),
            ("include/tarry/tarry.h", '#include "inspection/words.h"'),
            ("engine/engine.cc", "#include <mlir/IR/Value.h>"),
            ("lazy/ops/matmul.cc", "if (device.is_cuda())"),
            ("lazy/loose.cc", ""),
        ]:
            self.assertEqual(len(faults_in(path, text)), 1, path)


if __name__ == "__main__":
    unittest.main()
