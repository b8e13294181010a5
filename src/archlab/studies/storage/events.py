"""The lines of a record. A number that is not finite is written as null."""

import time
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter

State = Literal["running", "complete", "pruned", "diverged", "failed", "interrupted"]
Metrics = dict[str, Any]


@dataclass(kw_only=True, eq=False)
class Event:
    event: str
    time: float = field(default_factory=lambda: round(time.time(), 3))


@dataclass(kw_only=True, eq=False)
class Launched(Event):
    event: Literal["launch"] = "launch"
    command: str
    versions: dict[str, str]
    machine: str
    results_seen: int
    ablation: dict[str, Any] | None  # its seeds, arms and margin


@dataclass(kw_only=True, eq=False)
class Planned(Event):
    event: Literal["plan"] = "plan"
    trials: int | None  # that the study will have when it is done, if that is known


@dataclass(kw_only=True, eq=False)
class TrialAdded(Event):
    event: Literal["trial"] = "trial"
    number: int
    model: str
    knobs: dict[str, Any]
    seed: int
    planned_epochs: int
    params: int
    macs: int
    convs: int
    entry: int | None = None  # of the space
    arm: str | None = None
    tunes: str | None = None  # the arm whose learning rate this run helps to choose
    metric: str = "val_error"  # the curve that it is judged by


@dataclass(kw_only=True, eq=False)
class EpochEnded(Event):
    event: Literal["epoch"] = "epoch"
    trial: int
    metrics: Metrics


@dataclass(kw_only=True, eq=False)
class StateChanged(Event):
    event: Literal["state"] = "state"
    trial: int
    state: State
    metrics: Metrics | None  # of a last epoch, in the same line so that neither stands alone
    result: dict[str, Any]  # test metrics and diagnostics, or the failure


@dataclass(kw_only=True, eq=False)
class LatenciesMeasured(Event):
    event: Literal["latency"] = "latency"
    setting: str  # these replace any that were measured in another
    milliseconds: dict[str, float]


AnyEvent = Launched | Planned | TrialAdded | EpochEnded | StateChanged | LatenciesMeasured
LINE: TypeAdapter[AnyEvent] = TypeAdapter(Annotated[AnyEvent, Field(discriminator="event")])
