"""A public name is kept for ever, so none may appear by accident."""

import inspect
import pkgutil

import pytest
from conftest import ROOT

import tarry


def test_only_the_documented_modules_are_public():
    names = {module.name for module in pkgutil.iter_modules([str(ROOT / "python" / "tarry")])}
    assert {name for name in names if name[0] != "_"} == {"cache", "hugging_face", "metrics"}


@pytest.mark.parametrize("module", [tarry, tarry.cache, tarry.metrics])
def test_a_module_lists_each_public_function_and_class(module):
    def is_ours(value):
        return callable(value) and value.__module__.startswith("tarry")

    found = {name for name, _ in inspect.getmembers(module, is_ours) if name[0] != "_"}
    assert found == set(module.__all__) - {"cache", "metrics"}
