"""Acts on a module once the program has imported it, without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeAlias

Hook: TypeAlias = Callable[[ModuleType], None]


class _Loader:
    """Stands in for a module's own loader until the module runs."""

    def __init__(self, spec: ModuleSpec, hook: Hook) -> None:
        self._own: Any = spec.loader
        self._spec = spec
        self._hook = hook

    def __getattr__(self, name: str) -> Any:
        return getattr(self._own, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._own
        self._own.exec_module(module)
        self._hook(module)


class _Finder:
    def __init__(self, hooks: dict[str, Hook]) -> None:
        self._hooks = hooks

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._hooks:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                spec.loader = _Loader(spec, self._hooks[name])  # type: ignore[assignment]
                return spec
        return None


def after_import(hooks: dict[str, Hook]) -> None:
    """Calls each hook with the module of its name: now if that is loaded, or else when it is."""
    sys.meta_path.insert(0, _Finder(hooks))
    for name, hook in hooks.items():
        if module := sys.modules.get(name):
            hook(module)
