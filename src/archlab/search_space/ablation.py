"""Ablation designs: from a baseline and its changes to a list of arms."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import permutations, product
from typing import Any

from archlab.config.document import Where
from archlab.errors import InputError, suggest, under
from archlab.search_space.ablation_spec import AblationSpec
from archlab.search_space.candidates import TRAINER, Candidate, Knobs, Resolver
from archlab.search_space.matching import match

BASELINE = "baseline"
LR = "trainer.lr"
MAX_ARMS = 1000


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
    own: Collection[str] = ()  # the knobs that were written for this arm alone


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
    _check_names(spec, [change.name for change in changes])
    arms: list[Arm] = []
    for change in changes:
        with under(*change.where):
            arms.append(_arm(spec, resolver, start, baseline, change))
            _check_distinct(arms)
    return arms


def _check_names(spec: AblationSpec, names: list[str]) -> None:
    for key in ("unmatched", "published", "labels"):
        for name in getattr(spec, key):
            if name not in names:
                raise InputError(f"no arm is named {name!r}; {suggest(name, names)}", key, name)
    shown = Counter(spec.labels.get(name, name) for name in dict.fromkeys(names))
    if repeated := [label for label, count in shown.items() if count > 1]:
        raise InputError(f"two arms would be shown as {repeated[0]!r}; give each its own label", "labels")


def _check_combinable(spec: AblationSpec) -> None:
    """Where changes are applied together, none may undo another."""
    factors = {("components", name): set(knobs) for name, knobs in spec.components.items()}
    if spec.design == "factorial":
        factors |= {("vary", knob): {knob} for knob in spec.vary}
    elif spec.design != "leave_one_out":
        return
    for ((_, name), knobs), (where, others) in permutations(factors.items(), 2):
        undone = {k for k in others if k in knobs or ("family" in knobs and not k.startswith(TRAINER))}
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
        yield _Change(BASELINE, shared, ("components",) if shared else ("baseline",), own=shared)
        for knob in spec.vary:
            for index, value in enumerate(_values(spec, resolver, start, knob)):
                where = "vary", knob, index
                yield _Change(f"{knob}={_text(value)}", shared | {knob: value}, where, own=[knob])
        for name in parts:
            if spec.design == "add_one_in":
                yield _Change(f"with {name}", parts[name], ("components", name), own=parts[name])
            else:
                others = _merged({other: knobs for other, knobs in parts.items() if other != name})
                yield _Change(f"without {name}", others, ("components", name))
    for name, knobs in spec.arms.items():
        yield _Change(name, shared | knobs, ("arms", name), own=knobs)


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
        alone = sum(bool(part) for *_, part in cell) == 1
        yield _Change(name, knobs, ("vary",) if spec.vary else ("components",), place, knobs if alone else ())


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
    candidate = resolver.resolve(knobs)
    _check_effective({knob: knobs[knob] for knob in change.own}, candidate, resolver)
    if not spec.match:
        return Arm(change.name, candidate, change.levels)
    [(measure, options)] = spec.match.items()
    target = baseline.measure(measure)
    if candidate.measure(measure) != target and change.name not in spec.unmatched:
        had = [knob for knob in options if knob in resolver.families[knobs["family"]].model_fields]
        free = [knob for knob in had if knob not in change.knobs]
        if not free:
            why = (
                f"it fixes {' and '.join(had)}" if had else f"{knobs['family']} has no {' or '.join(options)}"
            )
            if set(vars(candidate.network)) <= set(change.knobs):
                why += ", as a `model` does every knob; name its `family` instead"
            raise InputError(
                f"{change.name!r} can't be matched, since {why}. To keep its own size, list it under "
                f"`unmatched`; or add a knob to solve, as in match: {{{measure}: [{options[0]}, OTHER]}}"
            )
        candidate = match(resolver, knobs, free[0], measure, target)
    return Arm(change.name, candidate, change.levels, candidate.measure(measure) / target - 1)


def _check_effective(knobs: Knobs, candidate: Candidate, resolver: Resolver) -> None:
    """A change that has no effect would leave an arm under a name that isn't true of it."""
    found = resolver.defaults[candidate.network.family] | candidate.knobs
    for knob, value in knobs.items():
        if value and found.get(knob) != value:  # what is inactive is as good as off
            raise InputError(
                f"{knob}={_text(value)} has no effect on {candidate.network.name} with this data and the other "
                "settings there; use a named arm that also sets the knob that it depends on, or remove it"
            )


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
