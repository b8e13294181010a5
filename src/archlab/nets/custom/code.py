"""Imports a user's function, fingerprints the code that it reaches, and packs it for other machines."""

import ast
import functools
import importlib.util
import inspect
import io
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle

from archlab.nets.network import FamilyError

_FOLDERS = sysconfig.get_path("stdlib"), *site.getsitepackages(), str(Path(__file__).parents[2])
_LIBRARIES = [Path(folder).resolve() for folder in _FOLDERS]
_Cached = type(functools.cache(len))
_UNREAD = {"__doc__", "__module__", "__firstlineno__", "__dict__", "__weakref__", "__slotnames__"}
_UNREAD |= {"_abc_impl"}


@functools.cache
def is_library(file: str) -> bool:
    path = Path(file).resolve()
    return "site-packages" in path.parts or any(map(path.is_relative_to, _LIBRARIES))


def _is_own(module: ModuleType | None) -> bool:
    """Whether a module is the user's own, as opposed to one that is installed on every node."""
    if not isinstance(module, ModuleType):
        return False
    place = _place(module)
    return not is_library(str(place)) if place else module.__name__ == "__main__"


def _place(module: ModuleType) -> Path | None:
    """A module's file, or the folder of a package that has none."""
    members = getattr(module, "__dict__", {})
    place = members.get("__file__") or next(iter(members.get("__path__") or ()), None)
    return Path(place).resolve() if isinstance(place, str) and Path(place).is_absolute() else None


@contextmanager
def imported(source: str, folder: Path, files: list[Path]) -> Iterator[ModuleType]:
    """Import a module, or a file in `folder`, and add the user's files that this read to `files`.

    Those modules are forgotten afterwards, so that an edit takes effect and two folders may use one name.
    """
    known, no_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # a cached file goes stale when it is edited within a second
    importlib.invalidate_caches()
    try:
        yield _run_file(folder / source) if source.endswith(".py") else importlib.import_module(source)
    finally:
        sys.dont_write_bytecode = no_bytecode
        new = {name: sys.modules[name] for name in sys.modules.keys() - known}
        places = {name: _place(module) for name, module in new.items() if _is_own(module)}
        for name, place in places.items():
            if place and (place.is_relative_to(folder) or name.startswith("archlab_own_")):
                del sys.modules[name]
                files += [place] if place.is_file() else []
        sys.path.remove(str(folder))


def _run_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"archlab_own_{path.stem}", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Dependencies:
    """The user's own functions, classes and constants that a function can reach."""

    def __init__(self, function: object) -> None:
        self.modules: set[ModuleType] = set()
        self._seen: dict[int, object] = {}
        self.digest = sha256(repr(self._read(function, root=True)).encode()).hexdigest()[:16]

    @property
    def files(self) -> list[Path]:
        return [place for module in self.modules if (place := _place(module)) and place.is_file()]

    def _read(self, value: Any, *, root: bool = False) -> object:
        """Plain data that changes when the value's behaviour does."""
        if isinstance(value, list | tuple):
            return [self._read(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self._read(item)) for item in value)
        if isinstance(value, Mapping):
            return self._read([item for item in value.items() if item[0] not in _UNREAD])
        if isinstance(value, functools.partial):
            return self._read([value.func, value.args, value.keywords])
        if isinstance(value, property):
            return self._read([value.fget, value.fset])
        if isinstance(value, MethodType):
            return self._read([value.__func__, value.__self__])
        if isinstance(value, staticmethod | classmethod | _Cached):
            return self._read(value.__wrapped__)
        return self._read_definition(value, root)

    def _read_definition(self, value: Any, root: bool) -> object:
        named = isinstance(value, ModuleType | FunctionType | type)
        module = inspect.getmodule(value if named else type(value))
        own = _is_own(module)
        if not (own or root):
            return value.__name__ if named else re.sub(r" at 0x\w+", "", repr(value))
        if id(value) in self._seen:
            return list(self._seen).index(id(value))
        self._seen[id(value)] = value
        self.modules |= {module} if own and module else set()

        if isinstance(value, ModuleType):
            return self._read(_members(value))
        if isinstance(value, FunctionType):
            value = inspect.unwrap(value) if is_library(value.__code__.co_filename) else value
        if not isinstance(value, FunctionType):
            bases = value.__bases__ if isinstance(value, type) else type(value)
            return self._read([bases, getattr(value, "__dict__", None)])
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        used.pop("__file__", None)  # moving a project changes nothing
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return _source(value.__code__), self._read([value.__defaults__, value.__kwdefaults__, enclosed, used])

    def pack(self, payload: object) -> bytes:
        """A pickle that holds the user's code itself, and so loads where their files are absent."""
        listed = cloudpickle.list_registry_pickle_by_value()
        modules = [m for m in self.modules if m.__name__ in sys.modules and m.__name__ not in listed]
        for module in modules:
            cloudpickle.register_pickle_by_value(module)
        try:
            _Pickler(buffer := io.BytesIO()).dump(payload)
            return buffer.getvalue()
        finally:
            for module in modules:
                cloudpickle.unregister_pickle_by_value(module)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, _Cached) and _is_own(inspect.getmodule(obj)):  # these pickle only by name
            return functools.cache, (obj.__wrapped__,)
        if _is_own(obj):  # filled after it is made, since a package and its modules refer to each other
            return ModuleType, (obj.__name__,), _members(obj)
        return super().reducer_override(obj)


def _members(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("__")}


def _names(code: CodeType) -> list[str]:
    inner = (name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const))
    return sorted({*code.co_names, *inner})


def _source(code: CodeType) -> object:
    """A function's text without comments, docstrings or layout; its bytecode if it has no text."""
    try:
        text = inspect.getsource(code)
        tree = ast.parse(f"if 1:\n{text}" if text[0].isspace() else text)
    except (OSError, SyntaxError):
        constants = [_source(const) if isinstance(const, CodeType) else const for const in code.co_consts]
        return code.co_code, code.co_names, constants
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree)


def told(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's code that it passed."""
    if isinstance(error, FamilyError):
        return error.message
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if not (f.filename.startswith("<") or is_library(f.filename))]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno}: {own[-1].line})" if own else ""
    first, *_ = str(error).strip().splitlines() or [""]
    return f"{type(error).__name__}: {first}{place}"
