"""How a network is trained: optimiser, schedule, augmentation and input scaling."""

import math
from collections.abc import Callable, Collection, Mapping
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, ValidationError, ValidationInfo, field_validator

from archlab.config import yamlfile
from archlab.config.schema import Float, Int, Spec
from archlab.errors import InputError

# setting -> (the earlier setting that it depends on, the values under which it has an effect)
_NEEDS: dict[str, tuple[str, Collection[str]]] = {
    "nesterov": ("optimizer", {"sgd"}),
    **dict.fromkeys(
        ("muon_lr", "muon_at_lr", "muon_steps", "muon_momentum", "norm_bias_lr", "norm_weight_lr"),
        ("optimizer", ("muon",)),
    ),
    "hold": ("schedule", {"linear", "cosine", "exponential"}),
    "milestones": ("schedule", {"step"}),
    "gamma": ("schedule", {"step", "exponential"}),
    "shift": ("crop", {"shift"}),
    "padding": ("crop", {"shift"}),
}


PHASES = 10  # in which images grow
LEAST_SIDE = 12

Side = tuple[int, int]


class Phase(NamedTuple):
    """The steps that train on images of one height and width."""

    start: int
    end: int
    size: Side


class Recipe(Spec):
    epochs: Int = Field(30, ge=1, le=100_000)
    """Passes over the training data. The whole schedule scales with it."""
    batch_size: Annotated[Int, Field(ge=2, le=65_536)] | Literal["auto"] = 128
    """Images per step; those left over are not used in that epoch. `auto` takes 16 for a short run, up to 128."""
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    """Of training, for the whole study. `auto` takes the fastest that is native. Results are measured in fp32."""
    optimizer: Literal["sgd", "adam", "muon"] = "sgd"
    """`muon` moves conv kernels by orthogonalised momentum, and the other parameters by Nesterov SGD."""
    lr: Float = Field(0.1, gt=0)
    """The peak learning rate. Under `muon`, changing it scales the kernels' step too."""
    momentum: Float = Field(0.9, ge=0, lt=1)
    """SGD's momentum, or Adam's first beta."""
    nesterov: bool = True
    """Nesterov's form of SGD's momentum."""
    muon_lr: Float = Field(0.05, gt=0)
    """The peak step of a conv kernel under `muon`, as a share of its norm. Depthwise kernels use `lr`."""
    muon_at_lr: Float = Field(0.0, ge=0)
    """The `lr` for which `muon_lr` is meant. A study takes the recipe's own `lr`, unless this is set; 0 for any."""
    muon_steps: Int = Field(0, ge=0)
    """The run's length for which `muon_lr` is meant; four times as many steps halve it. 0 for any length."""
    muon_momentum: Float = Field(0.8, ge=0, lt=1)
    """The momentum of those kernels."""
    norm_bias_lr: Float = Field(1.0, ge=0)
    """Under `muon`, the rate of BN's biases, as a multiple of `lr`."""
    norm_weight_lr: Float = Field(1.0, ge=0)
    """The same for BN's weights."""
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
    hold: Float = Field(0.0, ge=0, lt=1)
    """The fraction of the steps after the warm-up that stay at the peak rate."""
    label_smoothing: Float = Field(0.0, ge=0, lt=1)
    """The share of each label that is spread over all classes."""
    clip_norm: Float = Field(0.0, ge=0)
    """The largest gradient norm; 0 for no clipping."""
    start_scale: Float = Field(1.0, gt=0, le=1)
    """Images start at this share of their side, but at 12 pixels or more, and are whole for the last tenth."""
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
    keep_statistics: bool = True
    """Frozen BN layers stay in evaluation mode, and statistics that your family loads are not reset."""

    @field_validator("*", mode="before")
    @classmethod
    def _any_case(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, list | dict):
            raise InputError(
                f"{value!r:.60} should be one value. Write a list as a string, such as '0.5,0.75'; "
                "to search a setting, put it in the space as trainer.NAME"
            )
        return value.lower() if isinstance(value, str) and info.field_name in Recipe.model_fields else value

    @field_validator("batch_size", mode="wrap")
    @classmethod
    def _one_complaint(cls, value: Any, check: Callable[[Any], Any]) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise InputError(
                f"{value!r:.60} is not valid: use a whole number from 2 to 65,536, or auto"
            ) from None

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
        if setting == "nesterov" and not values["momentum"]:
            return False
        return setting not in _NEEDS or values[_NEEDS[setting][0]] in _NEEDS[setting][1]

    def settings(self) -> dict[str, Any]:
        """The settings that have an effect."""
        values = vars(self)
        return {name: value for name, value in values.items() if self.is_active(name, values)}

    def effects(self, size: Side, roomy: bool, flips: bool) -> dict[str, Any]:
        """What the settings that depend on the data come to. One that has no effect on it is None.

        `roomy` images are cached larger than `size`, and are cropped with no padding.
        """
        pad, phases = round(self.shift * min(size)), self.phases(size, PHASES)
        return {
            "mirror": self.mirror if flips else None,
            "shift": None if roomy else pad,
            "padding": self.padding if pad and not roomy else None,
            "start_scale": tuple(phases) if min(size) > LEAST_SIDE else None,
        }

    def batch_for(self, images: int) -> int:
        """A run that sees few images gains more from further steps than it loses by smaller ones."""
        fitted = min(128, max(16, 8 * round(math.sqrt(images * self.epochs) / 32)))
        return min(images, fitted if self.batch_size == "auto" else self.batch_size)

    def phases(self, size: Side, steps: int) -> list[Phase]:
        """Sides grow evenly, in multiples of 4, which suit strided stages and Winograd's tiles."""
        starts: dict[int, Side] = {}
        for number in range(PHASES):
            scale = self.start_scale + (1 - self.start_scale) * number / (PHASES - 1)
            scale = max(scale, LEAST_SIDE / min(size))
            height, width = (side if scale > 0.999 else int(side * scale + 1e-6) // 4 * 4 for side in size)
            starts[steps * number // PHASES] = height, width
        firsts = [next(group) for _, group in groupby(starts.items(), key=lambda item: item[1])]
        ends = [*(start for start, _ in firsts[1:]), steps]
        return [Phase(start, end, size) for (start, size), end in zip(firsts, ends, strict=True)]

    def work_done(self, size: Side, epochs: int) -> float:
        """The share of a whole run's pixels that its first epochs see."""
        phases, step = self.phases(size, PHASES * self.epochs), PHASES * epochs
        seen = sum(math.prod(each) * max(0, min(end, step) - start) for start, end, each in phases)
        return seen / sum(math.prod(each) * (end - start) for start, end, each in phases)

    def lr_factor(self, step: int, steps: int) -> float:
        """The share of `lr` used at this step (counted from 0) of a run of `steps`."""
        warm = min(math.ceil(self.warmup * steps), steps - 1)
        if step < warm:
            return (step + 1) / warm if self.warmup_shape == "linear" else 0.1
        progress = (step - warm) / (steps - warm)
        progress = max(0.0, progress - self.hold) / (1 - self.hold)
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
