"""Decides whether a study may go on in a folder that already holds results."""

import os
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from archlab.config.document import Where
from archlab.data import Dataset
from archlab.errors import InputError, redact
from archlab.studies.definition.study import Study, reference_to, resolve
from archlab.studies.definition.study_file import Written
from archlab.studies.storage import manifest as manifests
from archlab.studies.storage.manifest import Manifest
from archlab.studies.storage.record import Record, Trial
from archlab.trainers import devices
from archlab.trainers.devices import Device

_WAY_OUT = "Put it back to go on, or run a new study under another `name`"

# Changing these can't make old and new results incomparable. The data's fingerprint stands for its
# location, and the resolved arms for the design that gave them.
_FREE: set[Where] = {
    ("description",),
    ("resources",),
    ("recipes",),
    ("latency",),  # checked against the measured ones, where a search depends on them
    ("data", "source"),
    ("data", "root"),
    ("data", "flip"),
    *(("search", key) for key in ("trials", "hours", "start_with")),
    *(("ablation", key) for key in ("vary", "arms", "components", "design", "match", "unmatched")),
    *(("ablation", key) for key in ("seeds", "margin", "published", "labels")),
}
# New keys may be added under these.
_GROWING: set[Where] = {("arms",), ("families",), ("other_trainers",)}


def describe(
    study: Study, folder: Path, dataset: Dataset, tracking_uri: str | None, earlier: Manifest | None
) -> Manifest:
    return Manifest(
        id=earlier.id if earlier else uuid.uuid4().hex,
        written=_storable(study.written.document.data),
        base=str(study.written.base),
        base_from_folder=os.path.relpath(study.written.base, folder),
        resolved=study.resolved,
        data={
            "fingerprint": dataset.fingerprint,
            "classes": list(dataset.classes),
            "shape": list(dataset.shape),
            "cached_shape": [dataset.images.shape[axis] for axis in (3, 1, 2)],
            "mean": list(dataset.mean),
            "std": list(dataset.std),
            "flip": dataset.flip,
            "counts": {split: len(getattr(dataset, split)) for split in ("train", "val", "test")},
        },
        arms={
            arm.name: {"model": arm.candidate.network.name, **vars(arm.candidate.size)}
            | {"mismatch": arm.mismatch, "levels": dict(arm.levels)}
            for arm in study.arms
        },
        notes=[*dataset.notes, *study.notes],
        tracking_uri=tracking_uri and redact(tracking_uri),
    )


def continued(written: Written, past: Record) -> tuple[Study, Manifest | None]:
    """The study, checked against the manifest that binds it. One that has yet to finish an epoch is bound by none."""
    binding = manifests.read(past.folder) if any(trial.epochs for trial in past.trials) else None
    study = resolve(written, binding)
    if binding:
        with written.document.blamed():
            check_settings(study, binding, past.trials)
    return study, binding


def settled(study: Study, past: Record, hardware: Sequence[Device]) -> Study:
    """The study with its precision. One that has results but stores none began when only GPUs had bf16."""
    precision = devices.settle(study.precision, hardware)
    if study.precision == "auto" and any(trial.epochs for trial in past.trials):
        on_cpu = any(t.result.get("device") == "cpu" for t in past.trials) or not any(
            d.memory for d in hardware
        )
        precision = "bf16" if precision == "bf16" and not on_cpu else "fp32"
    return study.with_precision(precision)


def check_settings(study: Study, earlier: Manifest, trials: Sequence[Trial] = ()) -> None:
    """Refuse a change that would mix results which can't be compared."""
    before, now = earlier.resolved, study.resolved
    if ("ablation" in before) != ("ablation" in now):
        kind = "an ablation" if "ablation" in before else "a search"
        raise InputError(f"a study of this name already exists, and is {kind}. {_WAY_OUT}", "name")
    states = defaultdict(set)
    for trial in trials:
        states[trial.arm or trial.tunes].add(trial.state)
    for name in (now["arms"].keys() - before["arms"].keys()) & states.keys():
        raise InputError(
            "an arm of this name failed and was removed; give this one another", "ablation", "arms", name
        )
    for where, old, new in _differences(before, now, ()):
        removed = new is _ABSENT and where[:-1] in _GROWING
        if removed and (where[0] != "arms" or states[str(where[1])] == {"failed"}):
            continue  # an arm that only ever failed has no results to hide
        if removed:
            raise InputError(
                f"the arm {where[1]!r} has results, so it can't be removed or renamed; `labels` shows an arm "
                f"under another name. {_WAY_OUT}",
                "ablation",
            )
        if where[0] == "families" and where[-1] == "code":
            raise InputError(f"the code of {where[1]} has changed since this study started. {_WAY_OUT}")
        if old is _ABSENT and not _is_written(study, where):
            continue  # a setting that archlab has gained since
        where = ("ablation", *where) if where[0] == "arms" else where
        hint = "" if _is_written(study, where) else ". Running the study's folder keeps an earlier --set"
        raise InputError(
            f"this study has results with {_shown(old)}, but now has {_shown(new)}. {_WAY_OUT}{hint}", *where
        )
    if study.spec.ablation and (dropped := set(before["ablation"]["seeds"]) - set(study.spec.ablation.seeds)):
        raise InputError(
            f"seeds can be added, but {sorted(dropped)} were dropped. {_WAY_OUT}", "ablation", "seeds"
        )


def check_data(dataset: Dataset, earlier: Manifest) -> None:
    if dataset.flip != earlier.data["flip"]:
        raise InputError(
            f"this study has results with flip: {earlier.data['flip']}. {_WAY_OUT}", "data", "flip"
        )
    if dataset.fingerprint != earlier.data["fingerprint"]:
        before, now = (
            sum(earlier.data["counts"].values()),
            sum(map(len, (dataset.train, dataset.val, dataset.test))),
        )
        how = f" ({before:,} images then, {now:,} now)" * (before != now)
        raise InputError(
            f"the images or labels have changed since this study started{how}. {_WAY_OUT}", "data", "source"
        )


_ABSENT = object()


def _differences(old: Any, new: Any, where: Where) -> Iterator[tuple[Where, Any, Any]]:
    if (
        where in _FREE
        or where[::2] == ("families", "reference")
        or (old is _ABSENT and where[:-1] in _GROWING)
    ):
        return
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new) and where == ("space",):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key, _ABSENT), new.get(key, _ABSENT), (*where, key))
    elif old != new:
        yield where, old, new


def _is_written(study: Study, where: Where) -> bool:
    """Whether the user gave this setting. An arm's knob counts unless it has its family's default."""
    if where[0] == "arms":
        knobs = study.resolved["arms"][where[1]]
        return study.resolver.defaults[knobs["family"]].get(str(where[2]), _ABSENT) != knobs[where[2]]
    try:
        study.written.document.part(*where)
    except (KeyError, IndexError, TypeError):
        return where[0] == "space" or where[:2] == ("ablation", "baseline")
    return True


def _shown(value: Any) -> str:
    return "no such setting" if value is _ABSENT or value is None else f"{value!r:.120}"


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if callable(value):
        return reference_to(value)
    return redact(value) if isinstance(value, str) else value
