"""The keys of a study file."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from archlab.data import DataSpec
from archlab.errors import InputError, suggest
from archlab.schema import Count, Float, Int, Spec
from archlab.search_space.ablation import AblationSpec
from archlab.search_space.candidates import Knobs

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

    @field_validator("objectives", mode="before")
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
    def budgets(self) -> dict[str, int]:
        return {size: cap for size in ("params", "macs") if (cap := getattr(self, f"max_{size}"))}

    @property
    def needs_latency(self) -> bool:
        return self.size_objective == "latency" or self.max_latency is not None


class LatencySpec(Spec):
    batch_size: Int = Field(1, ge=1, le=65_536)
    device: Literal["cpu", "cuda"] = "cpu"
    """Of the machine where the study is started."""
    threads: Int = Field(1, ge=1, le=1024)
    after_search: bool = True
    """Whether a search ends by timing its fully trained networks, for the report."""


class ResourceSpec(Spec):
    gpus_per_trial: Float | None = Field(None, ge=0, le=1)
    """A whole GPU, or a share such as 0.25. By default a quarter, a half or one, by estimated memory."""
    cpus_per_trial: Int | None = Field(None, ge=1)
    """Also the number of threads. By default one, or more where there are fewer trials than cores."""
    max_concurrent: Int | None = Field(None, ge=1)
    """By default, as many trials as fit."""
    wait_for_nodes: bool = False
    """On a cluster that can grow: ask for what no node has yet, and wait for it."""
    cuda_graphs: bool = False
    """Replay each step's forward and backward pass as a CUDA graph."""
    checkpoint_seconds: Float = Field(60, gt=0)
    """The most training that an interruption should cost a trial."""


class TrackingSpec(Spec):
    uri: str | None = None
    """An MLflow server. By default `MLFLOW_TRACKING_URI`, or else `mlflow.db` beside the study's folder."""


class StudySpec(Spec):
    name: str = Field(min_length=1, max_length=100, coerce_numbers_to_str=True)
    """Names the folder and the MLflow experiment. By default the file's name."""
    description: str = ""
    data: DataSpec
    trainer: dict[str, Any] = Field(default_factory=dict)
    """`recipe`, a ready-made name or a file, and any settings to change in it."""
    space: list[Knobs] | None = Field(None, min_length=1)
    search: SearchSpec = Field(default_factory=SearchSpec)
    ablation: AblationSpec | None = None
    diagnostics: list[Diagnostic] = Field(default_factory=list)
    """Extra measurements of every run; `true` for all."""
    latency: LatencySpec = Field(default_factory=LatencySpec)
    resources: ResourceSpec = Field(default_factory=ResourceSpec)
    tracking: TrackingSpec = Field(default_factory=TrackingSpec)
    small: dict[str, Any] = Field(default_factory=dict)
    """Dotted keys and their values, applied by `--small`."""

    @field_validator("diagnostics", mode="before")
    @classmethod
    def _all_or_some(cls, value: Any) -> Any:
        if isinstance(value, bool):
            return list(get_args(Diagnostic)) if value else []
        return [value] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _search_or_ablation(self) -> Self:
        if self.ablation is None and self.space is None:
            raise InputError("a study needs a `space` to search, or an `ablation`")
        if self.ablation and (extra := {"space", "search"} & self.model_fields_set):
            raise InputError("an ablation takes no space or search; remove this, or `ablation`", min(extra))
        return self
