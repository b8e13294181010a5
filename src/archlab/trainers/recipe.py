"""How a network is trained: optimiser, schedule, augmentation and input scaling."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from archlab import yamlfile
from archlab.errors import InputError
from archlab.schema import Float, Int, Spec

# setting -> (the earlier setting that it depends on, the values under which it has an effect)
_NEEDS = {
    "nesterov": ("optimizer", {"sgd"}),
    "muon_lr": ("optimizer", {"muon"}),
    "muon_momentum": ("optimizer", {"muon"}),
    "milestones": ("schedule", {"step"}),
    "gamma": ("schedule", {"step", "exponential"}),
    "shift": ("crop", {"shift"}),
    "padding": ("crop", {"shift"}),
}


class Recipe(Spec):
    epochs: Int = Field(30, ge=1, le=100_000)
    """Passes over the training data. The whole schedule scales with it."""
    batch_size: Int = Field(128, ge=2, le=65_536)
    """Images per step. The images left over at the end of an epoch are not used in that epoch."""
    optimizer: Literal["sgd", "adam", "muon"] = "sgd"
    """`muon` moves conv kernels by orthogonalised momentum, and the other parameters by Nesterov SGD."""
    lr: Float = Field(0.1, gt=0)
    """The peak learning rate."""
    momentum: Float = Field(0.9, ge=0, lt=1)
    """SGD's momentum, or Adam's first beta."""
    nesterov: bool = True
    """Nesterov's form of SGD's momentum."""
    muon_lr: Float = Field(0.05, gt=0)
    """The peak step of a conv kernel under `muon`, as a share of its norm. Depthwise kernels use `lr`."""
    muon_momentum: Float = Field(0.8, ge=0, lt=1)
    """The momentum of those kernels."""
    weight_decay: Float = Field(5e-4, ge=0)
    """An L2 penalty on every parameter, except the kernels that `muon` holds at a fixed norm."""
    schedule: Literal["linear", "cosine", "step", "exponential", "constant"] = "linear"
    """How the learning rate falls after the warm-up."""
    milestones: str = "0.5,0.75"
    """Where a `step` schedule drops, as fractions of the run."""
    gamma: Float = Field(0.1, gt=0, le=1)
    """The factor at each milestone, or over a whole `exponential` run."""
    warmup: Float = Field(0.0, ge=0, lt=1)
    """The fraction of the run spent warming up."""
    warmup_shape: Literal["linear", "tenth"] = "linear"
    """A ramp from zero, or a flat tenth of `lr`."""
    label_smoothing: Float = Field(0.0, ge=0, lt=1)
    """The share of each label that is spread over all classes."""
    clip_norm: Float = Field(0.0, ge=0)
    """The largest gradient norm; 0 for no clipping."""
    crop: Literal["shift", "resized", "none"] = "shift"
    """A window of the padded image, or ImageNet's: 8% to 100% of the area, at an aspect of 3/4 to 4/3."""
    shift: Float = Field(0.125, ge=0, le=0.5)
    """The padding, as a fraction of the short side: 0.125 is 4 pixels of 32."""
    padding: Literal["reflect", "zeros"] = "reflect"
    """What fills the border. Zeros are added after normalising."""
    mirror: Literal["random", "alternating", "never"] = "random"
    """How images are flipped, where `data.flip` allows it. `alternating` flips each one every other epoch."""
    normalize: Literal["mean_std", "pixel_mean", "unit", "zca"] = "mean_std"
    """Per-channel mean and deviation, the mean image, /255 alone, or whitening; from the training part alone."""
    init: Literal["he_fan_out", "he_fan_in", "pytorch"] = "he_fan_out"
    """How the built-in families' weights start."""

    @field_validator("*", mode="before")
    @classmethod
    def _any_case(cls, value: Any) -> Any:
        if isinstance(value, list | dict):
            raise InputError(
                f"{value!r:.60} should be one value. Write a list as a string, such as '0.5,0.75'; "
                "to search a setting, put it in the space as trainer.NAME"
            )
        return value.lower() if isinstance(value, str) else value

    @field_validator("milestones", mode="before")
    @classmethod
    def _fractions(cls, value: Any) -> str:
        parts = value if isinstance(value, list) else str(value).strip("[]() ").split(",")
        fractions = sorted(float(str(part)) for part in parts)
        if not all(0 < fraction < 1 for fraction in fractions):
            raise InputError(f"milestones are fractions of the run, such as '0.5,0.75', not {value!r}")
        return ",".join(map(str, fractions))

    @classmethod
    def read(cls, path: Path) -> Self:
        document = yamlfile.read(path)
        with document.blamed():
            return cls.parse(document.data)

    @staticmethod
    def is_active(setting: str, values: Mapping[str, Any]) -> bool:
        if setting == "warmup_shape":
            return bool(values["warmup"])
        return setting not in _NEEDS or values[_NEEDS[setting][0]] in _NEEDS[setting][1]

    def settings(self) -> dict[str, Any]:
        """The settings that have an effect."""
        values = vars(self)
        return {name: value for name, value in values.items() if self.is_active(name, values)}

    def lr_factor(self, step: int, steps: int) -> float:
        """The share of `lr` used at this step (counted from 0) of a run of `steps`."""
        warm = min(math.ceil(self.warmup * steps), steps - 1)
        if step < warm:
            return (step + 1) / warm if self.warmup_shape == "linear" else 0.1
        progress = (step - warm) / (steps - warm)
        match self.schedule:
            case "linear":
                return 1 - progress
            case "cosine":
                return (1 + math.cos(math.pi * progress)) / 2
            case "step":
                return self.gamma ** sum(step >= round(float(m) * steps) for m in self.milestones.split(","))
            case "exponential":
                return self.gamma**progress
        return 1.0
