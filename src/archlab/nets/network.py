"""What every family of networks offers: knobs, a name, an exact size and a module."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, TypeAdapter, ValidationError, model_validator

from archlab.config.schema import Spec, explain
from archlab.errors import InputError, under

if TYPE_CHECKING:
    from archlab.nets.classifier import Classifier

Shape = tuple[int, int, int]
Init = Literal["he_fan_out", "he_fan_in", "pytorch"]


@dataclass(frozen=True)
class Dims:
    """The images (channels, height, width) that a network reads, and how many classes it tells apart."""

    shape: Shape
    classes: int


CIFAR = Dims((3, 32, 32), 10)
IMAGENET = Dims((3, 224, 224), 1000)


@dataclass(frozen=True)
class Size:
    """Parameters, the multiplies of conv and linear layers for one image, and the number of convs."""

    params: int
    macs: int
    convs: int


@dataclass(frozen=True)
class Stage:
    """One row of a network's summary. `shape` is that of its output."""

    name: str
    shape: tuple[int, ...]
    params: int
    macs: int
    text: str


class FamilyError(InputError):
    """A fault in the code of a user's family, as opposed to knobs that can't go together."""


@dataclass(frozen=True)
class OnlyIf:
    """Marks a knob that has an effect only when the knobs ahead of it pass a test."""

    test: Callable[[Mapping[str, Any]], bool]


class Network(Spec):
    """A network of one family. The fields are the knobs, controlling ones first."""

    family: ClassVar[str]
    code_digest: ClassVar[str | None] = None
    ignores: ClassVar[tuple[str, ...]] = ()  # settings of the trainer that have no effect on this family

    @abstractmethod
    def size(self, dims: Dims) -> Size: ...

    @abstractmethod
    def stages(self, dims: Dims) -> list[Stage]: ...

    @abstractmethod
    def identity(self, dims: Dims) -> Hashable:
        """A small value that is equal for two networks exactly when they resolve to the same one."""

    @abstractmethod
    def build(self, dims: Dims, init: Init = "he_fan_out") -> "Classifier":
        """A new module, with weights drawn from torch's global generator."""

    def rehearse(self, dims: Dims) -> str:
        """Refuse a module of the user's that can't be trained rightly. Returns a digest of the weights it loads."""
        return ""

    @classmethod
    def read_name(cls, name: str) -> dict[str, Any] | None:
        """The knobs that a lower-case published name stands for, if it is one of this family's."""
        return None

    def published_dims(self) -> Dims:
        """The input and classes that it was published for."""
        return IMAGENET if getattr(self, "layout", None) == "imagenet" else CIFAR

    def _title(self) -> tuple[str, Collection[str]]:
        """The start of the name, and the knobs that it already tells."""
        return self.family, ()

    @property
    def name(self) -> str:
        title, told = self._title()
        defaults = _defaults(type(self))
        changed = {k: v for k, v in self.knobs().items() if k not in told and v != defaults.get(k)}
        return title + "".join(f"-{k}" if v is True else f"-{k}={brief(v)}" for k, v in changed.items())

    def knobs(self) -> dict[str, Any]:
        """The active knobs, less those whose value is derived from others."""
        values, conditions = vars(self), _conditions(type(self))
        return {
            knob: value
            for knob, value in values.items()
            if value is not None and all(test(values) for test in conditions.get(knob, ()))
        }

    @classmethod
    def is_active(cls, knob: str, values: Mapping[str, Any]) -> bool:
        """Whether a knob has an effect, given the checked values of the knobs ahead of it."""
        if knob not in _conditions(cls):
            return True
        return knob not in _reset_inactive(cls, {**_defaults(cls), **values})

    @classmethod
    def check_knob(cls, knob: str, value: object) -> Any:
        """One knob's value in its normal form, whatever the other knobs are."""
        with under(knob):
            try:
                return _adapter(cls, knob).validate_python(value)
            except ValidationError as error:
                raise explain(error) from None

    @model_validator(mode="after")
    def _ignore_inactive(self) -> Self:
        _reset_inactive(type(self), vars(self))
        return self


def brief(value: object) -> str:
    """A knob's value as a name shows it."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _reset_inactive(family: type[Network], values: dict[str, Any]) -> list[str]:
    """Put the inactive knobs back to their defaults, so that they switch no later knob; lists them."""
    inactive = []
    for knob, tests in _conditions(family).items():
        if not all(test(values) for test in tests):
            values[knob] = _defaults(family)[knob]
            inactive.append(knob)
    return inactive


@cache
def _defaults(family: type[Network]) -> dict[str, Any]:
    return {knob: field.default for knob, field in family.model_fields.items() if not field.is_required()}


@cache
def _conditions(family: type[Network]) -> dict[str, list[Callable[[Mapping[str, Any]], bool]]]:
    return {
        knob: tests
        for knob, field in family.model_fields.items()
        if (tests := [mark.test for mark in field.metadata if isinstance(mark, OnlyIf)])
    }


@cache
def _adapter(family: type[Network], knob: str) -> TypeAdapter[Any]:
    field = family.model_fields[knob]
    annotation: Any = Annotated[field.annotation, *field.metadata, knob]
    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
