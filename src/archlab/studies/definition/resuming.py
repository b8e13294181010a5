"""Decides whether a study may go on in a folder that already holds results."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from archlab.config.document import Where
from archlab.errors import InputError
from archlab.studies.definition.settings import Resolved
from archlab.studies.definition.study import Study

WAY_OUT = "Put it back to go on, or run a new study under another `name`"

# Changing these can't make old and new results incomparable. The data's fingerprint stands for its
# location, and the resolved arms for the design that gave them.
_FREE: set[Where] = {
    ("description",),
    ("resources",),
    ("recipes",),
    ("latency",),  # checked against the measured ones, where a search depends on them
    ("data", "source"),
    ("data", "root"),
    *(("data", key) for key in ("splits", "images", "flip")),
    *(("search", key) for key in ("trials", "hours", "start_with")),
    *(("ablation", key) for key in ("vary", "arms", "components", "design", "match", "unmatched")),
    *(("ablation", key) for key in ("seeds", "margin", "published", "labels")),
}
# New keys may be added under these.
_GROWING: set[Where] = {("arms",), ("families",), ("other_trainers",)}


def check_settings(study: Study, earlier: Resolved, states: Mapping[Any, Collection[str]]) -> None:
    """Refuse a change that would mix results which can't be compared. `states` are those of each arm's runs."""
    before, now = (resolved.model_dump(mode="json") for resolved in (earlier, study.resolved))
    if bool(earlier.ablation) != bool(study.spec.ablation):
        kind = "an ablation" if earlier.ablation else "a search"
        raise InputError(f"a study of this name already exists, and is {kind}. {WAY_OUT}", "name")
    for name in (now["arms"].keys() - before["arms"].keys()) & states.keys():
        raise InputError(
            "an arm of this name failed and was removed; give this one another", "ablation", "arms", name
        )
    for name, family in study.resolved.families.items():
        then = earlier.families.get(name, family).loaded
        if changed := [net for net, digest in family.loaded.items() if then.get(net, digest) != digest]:
            raise InputError(
                f"the weights that {changed[0]} loads have changed since this study started. {WAY_OUT}"
            )
    for where, old, new in _differences(before, now, ()):
        removed = new is _ABSENT and where[:-1] in _GROWING
        if removed and (where[0] != "arms" or states.get(where[1]) == {"failed"}):
            continue  # an arm that only ever failed has no results to hide
        if removed:
            raise InputError(
                f"the arm {where[1]!r} has results, so it can't be removed or renamed; `labels` shows an arm "
                f"under another name. {WAY_OUT}",
                "ablation",
            )
        if where[0] == "families" and where[-1] == "code":
            raise InputError(f"the code of {where[1]} has changed since this study started. {WAY_OUT}")
        if old is _ABSENT and not _is_written(study, where):
            continue  # a setting that archlab has gained since
        where = ("ablation", *where) if where[0] == "arms" else where
        hint = "" if _is_written(study, where) else ". Running the study's folder keeps an earlier --set"
        raise InputError(
            f"this study has results with {_shown(old)}, but now has {_shown(new)}. {WAY_OUT}{hint}", *where
        )
    if study.spec.ablation and (dropped := set(before["ablation"]["seeds"]) - set(study.spec.ablation.seeds)):
        raise InputError(
            f"seeds can be added, but {sorted(dropped)} were dropped. {WAY_OUT}", "ablation", "seeds"
        )


_ABSENT = object()


def _differences(old: Any, new: Any, where: Where) -> Iterator[tuple[Where, Any, Any]]:
    if (
        where in _FREE
        or where[::2] in (("families", "reference"), ("families", "loaded"))
        or (old is _ABSENT and where[:-1] in _GROWING)
    ):
        return
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and where == ("space",):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old | new, key=lambda key: key != "recipe"):  # which is the cause of the others
            yield from _differences(old.get(key, _ABSENT), new.get(key, _ABSENT), (*where, key))
    elif old != new:
        yield where, old, new


def _is_written(study: Study, where: Where) -> bool:
    """Whether the user gave this setting. An arm's knob counts unless it has its family's default."""
    if where[0] == "arms":
        knobs = study.resolved.arms[str(where[1])]
        return study.resolver.defaults[knobs["family"]].get(str(where[2]), _ABSENT) != knobs[str(where[2])]
    try:
        study.file.document.part(*where)
    except (KeyError, IndexError, TypeError):
        return where[0] == "space" or where[:2] == ("ablation", "baseline")
    return True


def _shown(value: Any) -> str:
    return "no such setting" if value is _ABSENT or value is None else f"{value!r:.120}"
