"""`study.json`: what a study folder holds, and in which format."""

import json
import re
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from archlab.errors import InputError
from archlab.files import write_atomically
from archlab.search_space.ablation_spec import AblationSpec
from archlab.search_space.candidates import RECIPE, Knobs, trainer_knobs
from archlab.studies.definition.spec import SearchSpec
from archlab.trainers import Recipe

FORMAT = 1
FILE = "study.json"


@dataclass(frozen=True)
class Manifest:
    id: str  # tells this study's MLflow runs from those of another with the same name
    written: dict[str, Any]  # the settings as the user gave them
    base: str  # the folder that their relative paths start from
    base_from_folder: str  # the same, relative to the study's folder, for when the two are moved together
    resolved: dict[str, Any]  # the same with every default filled in
    data: dict[str, Any]  # fingerprint, classes, shape, statistics and the size of each split
    arms: dict[str, dict[str, Any]]  # each arm's model, sizes, mismatch and factorial levels
    notes: list[str]
    tracking_uri: str | None  # without credentials

    def base_for(self, folder: Path) -> Path:
        return Path(self.base) if Path(self.base).is_dir() else (folder / self.base_from_folder).resolve()

    @property
    def name(self) -> str:
        return self.resolved["name"]

    @cached_property
    def search(self) -> SearchSpec:
        """Here and in `ablation`, a key that archlab has gained since has its default."""
        return SearchSpec.model_construct(**self.resolved.get("search", {}))

    @cached_property
    def ablation(self) -> AblationSpec:
        return AblationSpec.model_construct(**self.resolved.get("ablation", {}))

    @property
    def size_objective(self) -> str | None:
        return self.search.size_objective

    def label(self, arm: str) -> str:
        return self.ablation.labels.get(arm, arm)

    def training(self, knobs: Knobs) -> dict[str, Any]:
        """The name of the `recipe`, and every setting, of a trial with these knobs."""
        usual = self.resolved["trainer"]
        return usual | self.resolved["other_trainers"].get(knobs.get(RECIPE), {}) | trainer_knobs(knobs)

    def work_done(self, knobs: Knobs, epochs: int) -> float:
        """The share of a trial's work that its first epochs are."""
        recipe = Recipe.model_construct(**self.training(knobs))
        return recipe.work_done(tuple(self.data["shape"][1:]), epochs)

    @property
    def metric(self) -> str:
        """What runs are compared on."""
        return "val_error" if self.data["counts"]["val"] else "test_error"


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
        if (version := stored.pop("format")) > FORMAT:
            raise InputError(
                f"{folder} has format {version}, and this archlab reads up to {FORMAT}; upgrade archlab"
            )
        return Manifest(**stored)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / FILE} is damaged ({error}); restore it from a copy") from None


def write(folder: Path, manifest: Manifest) -> None:
    write_atomically(folder / FILE, json.dumps({"format": FORMAT} | asdict(manifest), indent=1) + "\n")
