"""A study's settings as they are stored: as written, and resolved so that no default is left to look up."""

from typing import Any

from pydantic import Field

from archlab import tasks
from archlab.config.schema import Spec
from archlab.data import DataSpec
from archlab.search_space.ablation_spec import AblationSpec
from archlab.search_space.candidates import RECIPE, Knobs, trainer_knobs
from archlab.studies.definition.spec import MOST_TRIALS, Diagnostic, LatencySpec, ResourceSpec, SearchSpec
from archlab.trainers import Recipe


class NamedRecipe(Recipe):
    recipe: str


class Family(Spec):
    reference: str
    code: str | None  # the digest of a user's own
    defaults: Knobs
    loaded: dict[str, str] = Field(
        default_factory=dict
    )  # for some of its nets, a digest of the weights they load


class Resolved(Spec):
    name: str
    description: str
    task: tasks.Name
    metric: str  # of the task's, the one that runs are compared on
    data: DataSpec
    trainer: NamedRecipe  # its precision is `auto` until the study has met its hardware
    space: list[Knobs] | None
    search: SearchSpec
    ablation: AblationSpec | None
    diagnostics: list[Diagnostic]
    latency: LatencySpec
    resources: ResourceSpec
    other_trainers: dict[str, Recipe]  # those that a knob names
    recipes: dict[str, Recipe]  # each as its file had it
    families: dict[str, Family]
    arms: dict[str, Knobs]

    @property
    def trials(self) -> int:
        """The most that it will have."""
        design = self.ablation
        return len(self.arms) * design.runs_per_arm if design else self.search.limit or MOST_TRIALS

    def training(self, knobs: Knobs) -> NamedRecipe:
        """Of a trial with these knobs."""
        other = vars(self.other_trainers.get(knobs.get(RECIPE, ""), self.trainer))
        changes = other | {"precision": self.trainer.precision} | trainer_knobs(knobs)
        return self.trainer.model_copy(update=changes)


class Settings(Spec):
    written: dict[str, Any]
    resolved: Resolved
