"""The user's own family: a function `f(shape, classes, *, knob=default, ...)` that returns a module."""

import inspect
import pickle
import re
from collections.abc import Callable
from functools import cache, reduce
from operator import or_
from pathlib import Path
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Union, get_args, get_origin

from pydantic import BeforeValidator, create_model

from archlab.config.schema import Float, Int
from archlab.errors import InputError, suggest
from archlab.nets.custom.code import Dependencies, imported, told
from archlab.nets.network import Dims, FamilyError, Init, Network
from archlab.nets.traced import Traced

if TYPE_CHECKING:
    from archlab.nets.classifier import Classifier

_SCALARS: dict[object, Any] = {int: Int, float: Float, bool: bool, str: str, NoneType: None}

_by_function: dict[tuple[object, str], type[Network]] = {}
_by_reference: dict[tuple[Path, str, str], tuple[type[Network], dict[Path, bytes]]] = {}


class Own(Traced):
    own_function: ClassVar[Callable[..., object]]
    own_pickle: ClassVar[bytes]

    def build(self, dims: Dims, init: Init = "he_fan_out") -> "Classifier":
        from archlab.nets.foreign import Foreign

        try:
            body = type(self).own_function(dims.shape, dims.classes, **vars(self))
        except ValueError as error:
            blamed = [word for word in re.findall(r"\w+", str(error)) if word in vars(self)]
            raise InputError(f"{self.name} can't be built: {error}", *blamed[:1]) from None
        except SystemExit as error:
            raise FamilyError(f"{told(error)}; raise ValueError for knobs that can't be built") from None
        return Foreign(body, dims)

    def rehearse(self, dims: Dims) -> str:
        from archlab.nets.custom.rehearsal import loaded_digest, rehearse

        with self.explained(dims):
            rehearse(self, dims)
            return loaded_digest(self, dims)

    @classmethod
    def check_knob(cls, knob: str, value: object) -> Any:
        if cls.model_fields[knob].annotation is int and isinstance(value, float) and not value.is_integer():
            raise InputError(f"{value} is not whole; if {knob} takes fractions, annotate it as float", knob)
        return super().check_knob(knob, value)

    def knobs(self) -> dict[str, Any]:
        """None is a value like any other where the function's default is something else."""
        fields = type(self).model_fields
        return {k: v for k, v in vars(self).items() if v is not None or fields[k].default is not None}

    def explain_failure(self, error: BaseException, dims: Dims) -> InputError | None:
        if isinstance(error, InputError) and not isinstance(error, FamilyError):
            return None
        return FamilyError(f"{self.name} fails on {'x'.join(map(str, dims.shape))} images: {told(error)}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self.own_pickle, vars(self))


def own_family(ref: str | Callable[..., object], base: Path) -> type[Network]:
    """The family of a function, or of "file.py:function" or "package.module:function"."""
    if callable(ref):
        return _of_function(ref)
    source, _, name = ref.rpartition(":")
    folder = base.resolve()
    if source.endswith(".py"):
        path = folder / Path(source).expanduser()
        if not path.is_file():
            raise InputError(f"there is no file {path}")
        folder, source = path.parent.resolve(), path.name

    family, contents = _by_reference.get((folder, source, name), (None, {}))
    if family is None or any(
        not path.is_file() or path.read_bytes() != old for path, old in contents.items()
    ):
        files: list[Path] = []
        family = _of_reference(source, name, folder, files)
        if files:  # a module that was loaded already, such as a notebook's, may change at any time
            _by_reference[folder, source, name] = family, {path: path.read_bytes() for path in files}
    return family


def _of_reference(source: str, name: str, folder: Path, files: list[Path]) -> type[Network]:
    try:
        with imported(source, folder, files) as module:
            if callable(function := getattr(module, name, None)):
                files += Dependencies(function).files if source.endswith(".py") else []
                return _of_function(function)
            if source == "__main__":
                raise InputError(
                    f"{name} was defined in a notebook or a script, and isn't here. Run those cells first; or copy "
                    f"them to a file, and tell the study once: archlab run FOLDER --set space.0.family=FILE.py:{name}"
                )
            functions = [key for key, value in vars(module).items() if inspect.isfunction(value)]
            fix = suggest(name, functions) if functions else "it defines none"
            raise InputError(f"{source} has no function {name!r}; {fix}")
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise FamilyError(f"{source} can't be imported: {told(error)}") from error


def _of_function(function: Callable[..., object]) -> type[Network]:
    if hasattr(function, "forward") and not isinstance(function, type):
        raise InputError(f"give the class {type(function).__name__} itself, and not a model made from it")
    code = Dependencies(function)
    if (function, code.digest) not in _by_function:
        name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
        definition = name, code.digest, function, _fields(function, name)
        try:
            packed = code.pack(definition)
        except Exception as error:
            raise FamilyError(f"{name} uses a value that can't be sent to a worker: {error}") from error
        _by_function[function, code.digest] = _define(packed, *definition)
    return _by_function[function, code.digest]


def _define(packed: bytes, name: str, digest: str, function: Any, fields: dict[str, Any]) -> type[Own]:
    family = create_model(name, __base__=Own, __doc__=inspect.getdoc(function), **fields)
    family.family, family.code_digest, family.own_function, family.own_pickle = name, digest, function, packed
    return family


@cache
def _unpacked(packed: bytes) -> type[Own]:
    return _define(packed, *pickle.loads(packed))  # only ever reached from inside another pickle


def _revive(packed: bytes, values: dict[str, Any]) -> Network:
    return _unpacked(packed).model_construct(**values)


def _fields(function: Callable[..., object], name: str) -> dict[str, Any]:
    """The knobs: the parameters after the first two, less those whose default is no scalar."""
    try:
        signature = inspect.signature(function, eval_str=True)
    except NameError:  # an annotation that only a type checker imports
        signature = inspect.signature(function)
    parameters = list(signature.parameters.values())
    if len(parameters) < 2 or any(p.kind > p.POSITIONAL_OR_KEYWORD for p in parameters[:2]):
        raise FamilyError(f"{name} must start with two arguments, as in {name}(shape, classes, *, width=16)")
    if parameters[0].annotation is int or re.search("chan|class|planes", parameters[0].name):
        raise FamilyError(
            f"{name}'s first argument, {parameters[0].name}, would get (channels, height, width), and its second "
            "the number of classes; call it shape, and take the channels from shape[0]"
        )
    fields = {}
    for p in parameters[2:]:
        required = p.default is p.empty
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) and (required or type(p.default) in _SCALARS):
            if p.name.startswith("_") or p.name in {*dir(Own), "family", "own_function", "own_pickle"}:
                raise FamilyError(f"a knob can't be called {p.name!r}; rename that argument of {name}")
            kind = _knob_type(p.annotation)
            if kind is None and not required and p.default is not None:
                kind = _SCALARS[type(p.default)]
            kind = kind or bool | int | float | str
            fields[p.name] = (kind | None if p.default is None else kind), (... if required else p.default)
    return fields


def _knob_type(annotation: Any) -> Any:
    """The checked type for an annotation, or None if it isn't made of scalars and literals."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        spellings = {str(choice).lower(): choice for choice in arguments}
        return Annotated[
            annotation, BeforeValidator(lambda v: v if v in arguments else spellings.get(str(v).lower(), v))
        ]
    if origin in (Union, UnionType):
        kinds = [NoneType if argument is NoneType else _knob_type(argument) for argument in arguments]
        return reduce(or_, kinds) if all(kinds) else None
    return _SCALARS.get(annotation) if isinstance(annotation, type) else None
