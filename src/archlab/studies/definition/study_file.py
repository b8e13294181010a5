"""Gathers a study as written: its file, the space that it names, `--small` and `--set`."""

import json
import os
from collections.abc import Iterator, KeysView, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from archlab.config import catalog, yamlfile
from archlab.config.document import Document, Where, split_key
from archlab.data import KNOWN
from archlab.errors import InputError, redact, under, without_secrets
from archlab.search_space.candidates import TRAINER, Knobs

StudySource = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Mapping[str, Any] | Sequence[str]

_SHORTHANDS = {"data": "source", "trainer": "recipe", "tracking": "uri"}


@dataclass(frozen=True)
class StudyFile:
    document: Document
    base: Path  # what relative paths in it start from

    def storable(self) -> dict[str, Any]:
        """With functions by name, and no credentials."""
        return json.loads(json.dumps(_redacted(self.document.data), default=reference_to))


def reference_to(family: Any) -> str:
    return family if isinstance(family, str) else f"{family.__module__}:{getattr(family, '__name__', '')}"


def read(source: StudySource | StudyFile, overrides: Overrides = (), small: bool = False) -> StudyFile:
    """`source` is a file, a ready-made name, a mapping of the same keys as a file, or what a folder stored."""
    written = source if isinstance(source, StudyFile) else _open(source)
    document = written.document
    with document.blamed():
        if not isinstance(document.data, dict):
            raise InputError(
                "a study is a mapping with keys such as data and space; `archlab init` writes one"
            )
        _expand(written)
        changes = _small(document) if small else []
    for key, value in [*changes, *_overrides(overrides)]:
        with value.blamed():
            document.put(_place(key, document.data), value)
        with document.blamed():
            _expand(written)
    return written


def _place(key: str, study: dict[str, Any]) -> Where:
    """The only entry of a space needs no index."""
    first, *rest = split_key(key)
    lone = first == "space" and rest and isinstance(rest[0], str) and len(study.get("space") or ()) == 1
    return (first, 0, *rest) if lone else (first, *rest)


def _open(source: StudySource) -> StudyFile:
    if isinstance(source, Mapping):
        return StudyFile(Document({"name": "study", **_plain(source)}), Path.cwd())
    if Path(source).is_dir() and os.fspath(source) not in catalog.ready_made("studies"):
        raise InputError(
            f"{source} is not a study's folder; for a folder of images, `archlab init` writes a study"
        )
    path = catalog.find("studies", os.fspath(source))
    document = yamlfile.read(path)
    if isinstance(document.data, dict):
        document.data.setdefault("name", path.stem)
    return StudyFile(document, path.absolute().parent)


def _expand(written: StudyFile) -> None:
    """Spell out the short forms: `data: cifar10`, `space: NAME`, a lone entry, a nested `trainer`."""
    document, data = written.document, written.document.data
    for key in [key for key, value in data.items() if value is None]:
        del data[key]
    for key, inner in _SHORTHANDS.items():
        if isinstance(data.get(key), str):
            data[key] = {inner: data[key]}
    if isinstance(data.get("space"), str):
        with under("space"):
            path = catalog.find("search_space", data["space"], written.base)
        document.put(("space",), yamlfile.read(path))
    if isinstance(data.get("space"), dict):
        entry = document.part("space")
        document.put(("space",), Document([None], {(): entry.origin(())}))
        document.put(("space", 0), entry)
    if isinstance(search := data.get("search"), dict) and (known := search.get("start_with")):
        models = known if isinstance(known, list) else [known]
        search["start_with"] = [{"model": model} if isinstance(model, str) else model for model in models]
    for where, knobs in knob_sets(data):
        for key in knobs["trainer"] if isinstance(knobs.get("trainer"), dict) else ():
            if TRAINER + key in knobs:
                raise InputError(f"{TRAINER + key} is set twice here; keep one", *where, "trainer", key)
            document.put((*where, TRAINER + key), document.part(*where, "trainer", key))
        if isinstance(knobs.get("trainer"), dict):
            del knobs["trainer"]


def knob_sets(study: dict[str, Any]) -> Iterator[tuple[Where, Knobs]]:
    """Every mapping of knobs in a study, and its place. What has the wrong shape is left for the spec to refuse."""

    def part(parent: Any, key: str, kind: type) -> Any:
        return parent[key] if isinstance(parent, dict) and isinstance(parent.get(key), kind) else kind()

    ablation = part(study, "ablation", dict)
    found: list[tuple[Where, Any]] = [(("space", n), e) for n, e in enumerate(part(study, "space", list))]
    known = part(part(study, "search", dict), "start_with", list)
    found += [(("search", "start_with", n), knobs) for n, knobs in enumerate(known)]
    found += [(("ablation", key), ablation.get(key)) for key in ("baseline", "vary")]
    for key in ("arms", "components"):
        found += [(("ablation", key, name), knobs) for name, knobs in part(ablation, key, dict).items()]
    return ((where, knobs) for where, knobs in found if isinstance(knobs, dict))


def _small(document: Document) -> list[tuple[str, Document]]:
    settings = document.data.get("small")
    if not settings or not isinstance(settings, dict):
        raise InputError("this study has no `small` settings; leave out --small, or shrink it with --set")
    name = Document(f"{document.data['name']}-small")
    changes = [(key, document.part("small", key)) for key in settings]
    return [("name", name), *changes, ("small", Document(None))]


def _overrides(overrides: Overrides) -> list[tuple[str, Document]]:
    if isinstance(overrides, Mapping):
        changes = [(key, Document(_plain(value), {(): f"set {key}"})) for key, value in overrides.items()]
    else:
        changes = [yamlfile.assignment(text, "--set ") for text in overrides]
    for key, value in changes:
        # A path typed in a shell is relative to that shell, not to the study file.
        is_path = key in ("data", "data.source", "data.root") and isinstance(value.data, str)
        if is_path and (key == "data.root" or value.data.lower() not in KNOWN) and Path(value.data).exists():
            value.data = str(Path(value.data).absolute())
    return changes


def _plain(value: Any) -> Any:
    """A copy of a Python caller's settings, made of what YAML could hold (and functions, for own families)."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | KeysView | ValuesView):
        return [_plain(item) for item in value]
    if getattr(value, "ndim", 0) > 1:
        raise InputError(
            "a study reads its images from files, so that it can resume; save arrays with "
            "numpy.savez('images.npz', x=images, y=labels), and give that path as data"
        )
    if isinstance(value, Path):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _redacted(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item, key) for key, item in value.items()}
    return (
        (without_secrets if key in ("uri", "tracking.uri", "tracking") else redact)(value)
        if isinstance(value, str)
        else value
    )
