"""Runs our code just before or just after a module's first import."""

from __future__ import annotations

import importlib
import sys

TYPE_CHECKING = False  # Importing `typing` would slow every start of Python.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

_before: dict[str, Callable[[], None]] = {}
_after: dict[str, list[str]] = {}


def before(module: str, action: Callable[[], None]) -> None:
    _before[module] = action


def after(module: str, adapter: str) -> None:
    """`adapter` names a function of this package, which is given the module."""
    _after.setdefault(module, []).append(adapter)


def _adapt(module: ModuleType, name: str) -> None:
    for adapter in _after.pop(name, []):
        ours, function = adapter.split(".")
        try:
            getattr(importlib.import_module(f"{__package__}.{ours}"), function)(module)
        except Exception as error:  # noqa: BLE001 - whatever it is, it is ours
            from . import journal

            journal.give_up(f"warpdiff cannot work with this version of {name}: {error!r}")


class _Loader:
    """Passes for the module's own loader, and steps aside before the module's code runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec, self._loader = spec, spec.loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert self._loader
        self._spec.loader = module.__loader__ = self._loader
        if action := _before.pop(self._spec.name, None):
            action()
        self._loader.exec_module(module)
        _adapt(module, self._spec.name)


class _Finder:
    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name in self._asking or name not in _after and name not in _before:
            return None
        self._asking.add(name)
        try:
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in list(sys.meta_path))), None)
        finally:
            self._asking.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


sys.meta_path.insert(0, _Finder())
