"""`study.json`: what a study folder holds, and in which format."""

import json
import os
import re
import uuid
from pathlib import Path
from typing import Self

from archlab.config.schema import Spec
from archlab.data import Dataset
from archlab.errors import InputError, without_secrets
from archlab.files import write_atomically
from archlab.nets import Dims
from archlab.search_space.ablation import Arm
from archlab.studies.definition import Study
from archlab.studies.definition.resuming import WAY_OUT
from archlab.studies.definition.settings import Settings
from archlab.studies.storage.migrations import FORMAT, upgraded

FILE = "study.json"


class DataFacts(Spec):
    fingerprint: str
    classes: list[str]
    shape: tuple[int, int, int]
    cached_shape: tuple[int, int, int]
    mean: list[float]
    std: list[float]
    flip: bool
    counts: dict[str, int]  # of each split
    white: int | None = None  # the scale of images of more than 8 bits

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        facts = {name: value for name, value in vars(dataset).items() if name in cls.model_fields}
        counts = {split: len(getattr(dataset, split)) for split in ("train", "val", "test")}
        _, height, width, channels = dataset.images.shape
        return cls(**facts, cached_shape=(channels, height, width), counts=counts)

    @property
    def dims(self) -> Dims:
        return Dims(self.shape, len(self.classes))

    def check(self, dataset: Dataset) -> None:
        """Refuse other data than a study has results for."""
        if dataset.flip != self.flip:
            raise InputError(f"this study has results with flip: {self.flip}. {WAY_OUT}", "data", "flip")
        if dataset.fingerprint != self.fingerprint:
            before, now = (sum(facts.counts.values()) for facts in (self, self.of(dataset)))
            how = f" ({before:,} images then, {now:,} now)" * (before != now)
            message = f"the images or labels have changed since this study started{how}. {WAY_OUT}"
            raise InputError(message, "data", "source")


class ArmFacts(Spec):
    model: str
    params: int
    macs: int
    convs: int
    mismatch: float | None
    levels: dict[str, str]  # in a factorial

    @classmethod
    def of(cls, arm: Arm) -> Self:
        size = vars(arm.candidate.size)
        return cls(model=arm.candidate.network.name, mismatch=arm.mismatch, levels=dict(arm.levels), **size)


class Manifest(Settings):
    id: str  # tells this study's MLflow runs from those of another with the same name
    base: str  # the folder that relative paths start from
    base_from_folder: str  # the same, relative to the study's folder, for when the two are moved together
    data: DataFacts
    arms: dict[str, ArmFacts]
    notes: list[str]
    tracking_uri: str | None  # without credentials

    @classmethod
    def of(cls, study: Study, folder: Path, dataset: Dataset, uri: str | None, earlier: Self | None) -> Self:
        return cls(
            id=earlier.id if earlier else uuid.uuid4().hex,
            written=study.file.storable(),
            base=str(study.file.base),
            base_from_folder=os.path.relpath(study.file.base, folder),
            resolved=study.resolved,
            data=DataFacts.of(dataset),
            arms={arm.name: ArmFacts.of(arm) for arm in study.arms},
            notes=[*dataset.notes, *study.notes],
            tracking_uri=uri and without_secrets(uri),
        )

    def base_for(self, folder: Path) -> Path:
        """A study that was copied or moved with its project reads the files that came along."""
        beside, data = (folder / self.base_from_folder).resolve(), self.written.get("data", {})
        code = [family.reference.rpartition(":")[0] for family in self.resolved.families.values()]
        modules = [f"{name.partition('.')[0]}{suffix}" for name in code if name for suffix in ("", ".py")]
        names = [*code, *modules, *self.resolved.recipes, data.get("source"), data.get("root")]
        came_along = any((beside / name).exists() for name in names if name and not Path(name).is_absolute())
        return beside if came_along or not Path(self.base).is_dir() else Path(self.base)

    @property
    def name(self) -> str:
        return self.resolved.name

    @property
    def split(self) -> str:
        """That runs are compared on."""
        return "val" if self.data.counts["val"] else "test"

    @property
    def metric(self) -> str:
        return f"{self.split}_{self.resolved.metric}"

    def label(self, arm: str) -> str:
        return self.resolved.ablation.labels.get(arm, arm) if self.resolved.ablation else arm


def folder_for(runs: Path, name: object) -> Path:
    return runs / re.sub(r"^\.|[^\w .,()@+=-]|\.(?=db)", "_", str(name))


def exists(folder: Path) -> bool:
    return (folder / FILE).is_file()


def read(folder: Path) -> Manifest:
    if not exists(folder):
        inside = sorted(str(path.parent) for path in folder.glob(f"*/{FILE}"))
        inside += [str(guess)] if exists(guess := Path("runs", folder.stem)) else []
        hint = f"; did you mean {' or '.join(inside[:5])}?" if inside else ", such as runs/NAME"
        raise InputError(f"{folder} is not a study's folder{hint}")
    try:
        stored = json.loads((folder / FILE).read_bytes())
        if (version := stored.pop("format")) <= FORMAT:
            return Manifest.parse(upgraded(stored, version))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / FILE} is damaged ({error}); restore it from a copy") from None
    raise InputError(f"{folder} has format {version}, and this archlab reads up to {FORMAT}; upgrade archlab")


def write(folder: Path, manifest: Manifest) -> None:
    stored = {"format": FORMAT} | manifest.model_dump(mode="json")
    write_atomically(folder / FILE, json.dumps(stored, indent=1) + "\n")
