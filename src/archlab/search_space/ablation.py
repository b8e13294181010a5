"""Ablation designs: from a baseline and its changes to a list of arms."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import permutations, product
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from archlab.document import Where
from archlab.errors import InputError, suggest, under
from archlab.schema import Float, Int, Spec
from archlab.search_space.candidates import TRAINER, Candidate, Knobs, Resolver
from archlab.search_space.matching import match

BASELINE = "baseline"
LR = "trainer.lr"
MAX_ARMS = 1000
MAX_SEEDS = 1000


class AblationSpec(Spec):
    baseline: Knobs
    """What every arm is compared with: a family and its knobs, or `model` and a published name."""
    vary: dict[str, list[Any]] = Field(default_factory=dict)
    """For each knob, the values to try in place of the baseline's."""
    arms: dict[str, Knobs] = Field(default_factory=dict)
    """Named changes. One that changes `family`, or names a `model`, keeps only the baseline's `trainer.` knobs."""
    components: dict[str, Knobs] = Field(default_factory=dict)
    """Named parts, each given as the knobs that add it to `baseline`."""
    design: Literal["one_at_a_time", "factorial", "leave_one_out", "add_one_in"] = "one_at_a_time"
    """How `vary` and `components` become arms."""
    match: dict[Literal["params", "macs"], list[str]] = Field(default_factory=dict, max_length=1)
    """The size to hold equal, and the knob to solve for it. Of several knobs, an arm uses the first it can."""
    seeds: list[Annotated[Int, Field(ge=0, lt=2**31)]] = Field([0, 1, 2, 3, 4], min_length=1)
    """How many, or which."""
    margin: Float | None = Field(None, gt=0)
    """The difference, in points of error, within which two arms count as equivalent."""
    tune_lr: list[Annotated[Float, Field(gt=0)]] = Field(default_factory=list, max_length=20)
    """Learning rates that each arm tries first, on a seed of their own."""
    published: dict[str, Float | str] = Field(default_factory=dict)
    """Published test errors by arm, shown beside ours."""

    @field_validator("vary", "match", mode="before", json_schema_input_type=dict[str, Any])
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item if isinstance(item, list) else [item] for key, item in value.items()}

    @field_validator("design", mode="before")
    @classmethod
    def _any_spelling(cls, value: Any) -> Any:
        return value.lower().replace("-", "_").replace(" ", "_") if isinstance(value, str) else value

    @field_validator("seeds", mode="before", json_schema_input_type=list[int] | int)
    @classmethod
    def _count_or_list(cls, value: Any) -> Any:
        count = len(value) if isinstance(value, list) else value
        if type(count) is not int or not 1 <= count <= MAX_SEEDS:
            raise InputError(
                f"{value!r:.40} is not valid: give 1 to {MAX_SEEDS:,} seeds, as a count or a list"
            )
        return value if isinstance(value, list) else list(range(value))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise InputError("a seed is listed twice, which would count one run as two", "seeds")
        if self.design in ("leave_one_out", "add_one_in") and not self.components:
            raise InputError(f"{self.design} needs `components`, the parts to take out or put in", "design")
        if self.components and self.design == "one_at_a_time":
            raise InputError(
                "say how to use them: set design to leave_one_out, add_one_in or factorial", "components"
            )
        if not (self.vary or self.arms or self.components):
            raise InputError("there is nothing to compare; add `vary`, `arms` or `components`")
        return self


@dataclass(frozen=True)
class Arm:
    name: str
    candidate: Candidate
    levels: Mapping[str, str] = field(default_factory=dict)  # in a factorial, each factor's level
    mismatch: float | None = None  # its matched size over the baseline's, less 1


@dataclass(frozen=True)
class _Change:
    name: str
    knobs: Knobs
    where: Where
    levels: Mapping[str, str] = field(default_factory=dict)


def design(spec: AblationSpec, resolver: Resolver) -> list[Arm]:
    """The baseline, then every other arm."""
    start = spec.baseline
    with under("baseline"):
        start = resolver.checked(start)
    for name, knobs in spec.components.items():
        with under("components", name):
            resolver.checked(_changed(start, knobs))
    _check_combinable(spec)
    with under("baseline"):
        full = _changed(start, _merged(spec.components)) if spec.design == "leave_one_out" else start
        baseline = resolver.resolve(full)
    changes = list(_changes(spec, resolver, start, baseline))
    if len(changes) > MAX_ARMS:
        raise InputError(f"{len(changes):,} arms are over the limit of {MAX_ARMS:,}")
    arms: list[Arm] = []
    for change in changes:
        with under(*change.where):
            arms.append(_arm(spec, resolver, start, baseline, change))
            _check_distinct(arms)
    for name in spec.published:
        if name not in (names := [arm.name for arm in arms]):
            raise InputError(f"no arm is named {name!r}; {suggest(name, names)}", "published", name)
    return arms


def _check_combinable(spec: AblationSpec) -> None:
    """Where changes are applied together, none may undo another."""
    factors = {("components", name): set(knobs) for name, knobs in spec.components.items()}
    if spec.design == "factorial":
        factors |= {("vary", knob): {knob} for knob in spec.vary}
    elif spec.design != "leave_one_out":
        return
    for ((_, name), knobs), (where, others) in permutations(factors.items(), 2):
        undone = {
            knob for knob in others if knob in knobs or ("family" in knobs and not knob.startswith(TRAINER))
        }
        if undone:
            how = "also sets" if min(undone) in knobs else "changes the family, and with it"
            raise InputError(
                f"{name!r} {how} {min(undone)}, so the two can't be combined; use named arms", *where
            )


def _changes(spec: AblationSpec, resolver: Resolver, start: Knobs, baseline: Candidate) -> Iterator[_Change]:
    parts = spec.components
    shared = _merged(parts) if spec.design == "leave_one_out" else {}
    if spec.design == "factorial":
        yield from _factorial(spec, resolver, start, baseline)
    else:
        yield _Change(BASELINE, shared, ("baseline",))
        for knob in spec.vary:
            for index, value in enumerate(_values(spec, resolver, start, knob)):
                yield _Change(f"{knob}={_text(value)}", shared | {knob: value}, ("vary", knob, index))
        for name in parts:
            if spec.design == "add_one_in":
                yield _Change(f"with {name}", parts[name], ("components", name))
            else:
                others = _merged({other: knobs for other, knobs in parts.items() if other != name})
                yield _Change(f"without {name}", others, ("components", name))
    for name, knobs in spec.arms.items():
        yield _Change(name, shared | knobs, ("arms", name))


def _factorial(
    spec: AblationSpec, resolver: Resolver, start: Knobs, baseline: Candidate
) -> Iterator[_Change]:
    """Every combination of levels. Each factor's first level is the baseline's."""
    current = resolver.defaults[start["family"]] | {TRAINER + k: v for k, v in vars(baseline.recipe).items()}
    current |= {"trainer.recipe": resolver.default_recipe} | start
    factors: dict[str, list[tuple[str, str, Knobs]]] = {}  # level, its words in an arm's name, its knobs
    for knob in spec.vary:
        values = [value for value in _values(spec, resolver, start, knob) if value != current.get(knob)]
        if not values:
            raise InputError("this lists only the baseline's own value; add another", "vary", knob)
        levels = [(_text(value), f"{knob}={_text(value)}", {knob: value}) for value in values]
        factors[knob] = [(_text(current.get(knob, "default")), "", {}), *levels]
    for name, knobs in spec.components.items():
        factors[name] = [("off", "", {}), ("on", f"with {name}", knobs)]
    if (count := math.prod(map(len, factors.values()))) > MAX_ARMS:
        raise InputError(f"{count:,} arms are over the limit of {MAX_ARMS:,}", "design")
    for cell in product(*factors.values()):
        name = ", ".join(words for _, words, _ in cell if words) or BASELINE
        knobs = {knob: value for *_, part in cell for knob, value in part.items()}
        place = dict(zip(factors, (level for level, *_ in cell), strict=True))
        yield _Change(name, knobs, ("vary",) if spec.vary else ("components",), place)


def _values(spec: AblationSpec, resolver: Resolver, start: Knobs, knob: str) -> Iterator[Any]:
    if not spec.vary[knob]:
        raise InputError("this list is empty; give at least one value", "vary", knob)
    for index, value in enumerate(spec.vary[knob]):
        with under("vary", knob, index):
            checked = value if knob == "family" else resolver.check(start["family"], knob, value)
        yield checked


def _arm(spec: AblationSpec, resolver: Resolver, start: Knobs, baseline: Candidate, change: _Change) -> Arm:
    knobs = resolver.checked(_changed(start, change.knobs))
    if spec.tune_lr and LR in change.knobs:
        raise InputError(f"{change.name!r} sets {LR}, which tune_lr would replace; keep one of them")
    if not spec.match:
        return Arm(change.name, resolver.resolve(knobs), change.levels)
    [(measure, options)] = spec.match.items()
    target = baseline.measure(measure)
    candidate = resolver.resolve(knobs)
    if candidate.measure(measure) != target:
        free = [
            k
            for k in options
            if k in resolver.families[knobs["family"]].model_fields and k not in change.knobs
        ]
        if not free:
            raise InputError(
                f"{change.name!r} can't be matched by {' or '.join(options)}, which it sets itself or lacks; "
                f"list a knob for it too, as in match: {{{measure}: [{options[0]}, OTHER]}}"
            )
        candidate = match(resolver, knobs, free[0], measure, target)
    return Arm(change.name, candidate, change.levels, candidate.measure(measure) / target - 1)


def _check_distinct(arms: list[Arm]) -> None:
    *earlier, new = arms
    for arm in earlier:
        if arm.name == new.name:
            raise InputError(f"two arms are named {new.name!r}; rename or remove one")
        if arm.candidate.identity == new.candidate.identity:
            twin = "the baseline" if arm.name == BASELINE else repr(arm.name)
            raise InputError(
                f"{new.name!r} resolves to the same network and recipe as {twin} "
                f"({arm.candidate.network.name}), so it would compare nothing; change or remove it"
            )


def _changed(start: Knobs, change: Knobs) -> Knobs:
    """An arm of another family starts from that family's defaults, and keeps only the trainer's knobs."""
    if change.get("family", start["family"]) == start["family"]:
        return start | change
    return {knob: value for knob, value in start.items() if knob.startswith(TRAINER)} | change


def _merged(components: Mapping[str, Knobs]) -> Knobs:
    return {knob: value for knobs in components.values() for knob, value in knobs.items()}


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return str(value).lower() if isinstance(value, bool | None) else str(value)
