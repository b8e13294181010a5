"""The keys of a study file."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from archlab import tasks
from archlab.config.schema import Count, Float, Int, Spec
from archlab.data import DataSpec
from archlab.errors import InputError, suggest
from archlab.search_space.ablation_spec import AblationSpec
from archlab.search_space.candidates import Knobs
from archlab.trainers import Recipe

Diagnostic = Literal["train_error", "responses", "gradients", "step_time", "mistakes"]
SIZES = ("params", "macs", "latency")
USUAL_TRIALS, MOST_TRIALS = 50, 1_000_000


class SearchSpec(Spec):
    trials: Count | None = Field(None, le=MOST_TRIALS)
    """How many networks to start, pruned ones included. By default 50, or no limit with `hours` or a grid."""
    hours: Float | None = Field(None, gt=0)
    """The most time to run for, over all launches. Running trials then stop at the end of their epoch."""
    objectives: list[str] = Field(["error", "params"])
    """`error`, alone or with one of `params`, `macs` and `latency`."""
    max_params: Count | None = None
    """Larger networks are left out. Such as `500k` or `10M`."""
    max_macs: Count | None = None
    """The same for multiply-accumulates on one image."""
    max_latency: Float | None = Field(None, gt=0)
    """The same for latency, in milliseconds."""
    seed: Int = Field(0, ge=0, lt=2**31)
    """Seeds the sampler, and every trial's weights and data order."""
    sampler: Literal["front", "grid", "random", "tpe", "nsga2"] = "front"
    """What chooses each trial."""
    pruner: Literal["front", "median", "halving", "hyperband", "none"] = "front"
    """What stops trials early."""
    start_with: list[Knobs] = Field(default_factory=list, max_length=1000)
    """Known models to train first and in full: published names, or mappings of knobs."""

    @field_validator("objectives", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _error_first(cls, value: Any) -> list[str]:
        names = [str(name).lower() for name in (value if isinstance(value, list) else [value])]
        sizes = [name for name in names if name != "error"]
        for name in sizes:
            if name not in SIZES:
                raise InputError(f"{name!r} is not an objective; {suggest(name, ['error', *SIZES])}")
        if len(sizes) > 1 or "error" not in names:
            raise InputError(f"{value} is not valid: use error, alone or with one of {', '.join(SIZES)}")
        return ["error", *sizes]

    @property
    def limit(self) -> int | None:
        """Of trials."""
        return self.trials or (None if self.hours or self.sampler == "grid" else USUAL_TRIALS)

    def share_of_hours(self, seconds: float) -> float:
        return seconds / 3600 / self.hours if self.hours else 0

    @property
    def size_objective(self) -> str | None:
        return self.objectives[1] if len(self.objectives) > 1 else None

    @property
    def size(self) -> str:
        """What tells a smaller model from a larger one, even where error is the only objective."""
        return self.size_objective or "params"

    @property
    def budgets(self) -> dict[str, int]:
        return {size: cap for size in ("params", "macs") if (cap := getattr(self, f"max_{size}"))}

    @property
    def needs_latency(self) -> bool:
        return self.size_objective == "latency" or self.max_latency is not None


class LatencySpec(Spec):
    batch_size: Int = Field(1, ge=1, le=65_536)
    """Images in the timed pass."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Of the machine where the study is started."""
    threads: Int = Field(1, ge=1, le=1024)
    """CPU threads."""
    after_search: bool = True
    """Time the fully trained nets at the end, for the report: the front first, for 10 s or 1% of the training."""


class ResourceSpec(Spec):
    gpus_per_trial: Float | None = Field(None, ge=0, le=1)
    """0, 1, or the least share, such as 0.25. By default as little as memory allows. Shares grow to use every card."""
    cpus_per_trial: Int | None = Field(None, ge=1)
    """Also the number of threads. By default 1, or up to 8 where there are fewer trials than cores."""
    max_concurrent: Int | None = Field(None, ge=1)
    """Trials at once. By default as many as fit, with 1 GB of memory for each."""
    wait_for_nodes: bool = False
    """On a cluster that can grow: ask for more than it has, up to `max_concurrent`, and wait."""
    cuda_graphs: bool = True
    """On a GPU, replay each step as a CUDA graph, once a trial has checked that it agrees with an eager step."""
    checkpoint_seconds: Float = Field(60, gt=0)
    """How often a trial saves its state; less often if that would take over 5% of its time."""
    hang_seconds: Float = Field(600, gt=0)
    """A trial that is this late with both its checkpoint and its epoch is started again once, and then fails."""


class TrackingSpec(Spec):
    uri: str | None = None
    """An MLflow server. By default `MLFLOW_TRACKING_URI`, or else `mlflow.db` beside the study's folder."""


class StudySpec(Spec):
    name: str = Field(min_length=1, max_length=100, coerce_numbers_to_str=True)
    """Names the folder and the MLflow experiment. By default the file's name."""
    description: str = ""
    """A line for the report."""
    task: tasks.Name = "classification"
    """What the networks are trained to do."""
    data: DataSpec
    """The images. `data: cifar10` is short for `{source: cifar10}`."""
    trainer: dict[str, Any] = Field(default_factory=dict)
    """`recipe`, a name or a file, and any settings to change in it. `fast` in a search, `sgd` in an ablation."""
    space: list[Knobs] | None = Field(None, min_length=1)
    """What to search: entries of a family and its knobs, a file that holds them, or a ready-made name."""
    search: SearchSpec = Field(default_factory=SearchSpec)
    """A search's budgets, objectives and method."""
    ablation: AblationSpec | None = None
    """What to compare, in place of `space` and `search`."""
    diagnostics: list[Diagnostic] = Field(default_factory=list)
    """Extra measurements of every run; `true` for all."""
    latency: LatencySpec = Field(default_factory=LatencySpec)
    """How latency is measured."""
    resources: ResourceSpec = Field(default_factory=ResourceSpec)
    """What a trial takes."""
    tracking: TrackingSpec = Field(default_factory=TrackingSpec)
    """Where MLflow logs."""
    small: dict[str, Any] = Field(default_factory=dict)
    """Dotted keys and their values, applied by `--small`."""

    @field_validator(
        "diagnostics", mode="before", json_schema_input_type=list[Diagnostic] | Diagnostic | bool
    )
    @classmethod
    def _all_or_some(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return list(get_args(Diagnostic)) if value else []
        return [value] if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _keys_in_their_sections(cls, values: Any) -> Any:
        sections: Any = {"data": DataSpec, "trainer": Recipe, "search": SearchSpec, "ablation": AblationSpec}
        for key in values.keys() - cls.model_fields.keys() if isinstance(values, dict) else ():
            if homes := [f"{name}.{key}" for name, spec in sections.items() if key in spec.model_fields]:
                raise InputError(f"unknown key {key!r}; did you mean {' or '.join(homes)}?", key)
        return values

    @model_validator(mode="after")
    def _search_or_ablation(self) -> Self:
        if self.ablation is None and self.space is None:
            raise InputError("a study needs a `space` to search, or an `ablation`")
        if self.ablation and (extra := {"space", "search"} & self.model_fields_set):
            raise InputError("an ablation takes no space or search; remove this, or `ablation`", min(extra))
        return self
