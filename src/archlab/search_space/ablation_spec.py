"""The `ablation` section of a study."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from archlab.config.schema import Float, Int, Spec
from archlab.errors import InputError
from archlab.search_space.candidates import Knobs

MAX_SEEDS = 1000

Name = Annotated[str, Field(coerce_numbers_to_str=True, min_length=1)]


class AblationSpec(Spec):
    baseline: Knobs
    """What every arm is compared with: a family and its knobs, or `model` and a published name."""
    vary: dict[str, list[Any]] = Field(default_factory=dict)
    """For each knob, the values to try in place of the baseline's."""
    arms: dict[str, Knobs] = Field(default_factory=dict)
    """Named changes. One that changes `family`, or names a `model`, keeps only the baseline's `trainer.` knobs."""
    components: dict[str, Knobs] = Field(default_factory=dict)
    """Named parts, each given as the knobs that add it to `baseline`."""
    design: Literal["one_at_a_time", "factorial", "leave_one_out", "add_one_in"] = "one_at_a_time"
    """How `vary` and `components` become arms."""
    match: dict[Literal["params", "macs"], list[str]] = Field(default_factory=dict)
    """The size to hold equal, and the knob to solve for it. Of several knobs, an arm uses the first it can."""
    unmatched: list[Name] = Field(default_factory=list)
    """Arms that keep their own size, as points of reference."""
    seeds: list[Annotated[Int, Field(ge=0, lt=2**31)]] = Field([0, 1, 2, 3, 4], min_length=1)
    """How many, or which."""
    margin: Float | None = Field(None, gt=0)
    """The difference, in points of error, within which two arms count as equivalent."""
    tune_lr: list[Annotated[Float, Field(gt=0)]] = Field(default_factory=list, max_length=20)
    """Learning rates that each arm tries first, on a seed of their own."""
    published: dict[str, Float | str] = Field(default_factory=dict)
    """Published test errors by arm, shown beside ours."""
    labels: dict[str, Name] = Field(default_factory=dict)
    """What tables and figures call an arm, by its name. These can be changed at any time."""

    @field_validator("vary", "match", mode="before", json_schema_input_type=dict[str, Any])
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item if isinstance(item, list) else [item] for key, item in value.items()}

    @field_validator("match", mode="before", json_schema_input_type=dict[str, Any])
    @classmethod
    def _one_size(cls, value: Any) -> Any:
        if not isinstance(value, dict) or list(value) not in ([], ["params"], ["macs"]):
            raise InputError(
                f"{value!r:.60} is not valid: give one size, params or macs, and the knob to solve, as in {{params: k}}"
            )
        return value

    @field_validator("unmatched", mode="before", json_schema_input_type=list[str] | str)
    @classmethod
    def _one_or_more(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @field_validator("design", mode="before")
    @classmethod
    def _any_spelling(cls, value: Any) -> Any:
        return value.lower().replace("-", "_").replace(" ", "_") if isinstance(value, str) else value

    @field_validator("seeds", mode="before", json_schema_input_type=list[int] | int)
    @classmethod
    def _count_or_list(cls, value: Any) -> Any:
        value = int(value) if isinstance(value, str) and value.isdecimal() and len(value) < 9 else value
        count = len(value) if isinstance(value, list) else value
        if type(count) is not int or not 1 <= count <= MAX_SEEDS:
            raise InputError(
                f"{value!r:.40} is not valid: give 1 to {MAX_SEEDS:,} seeds, as a count or a list"
            )
        return value if isinstance(value, list) else list(range(value))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise InputError("a seed is listed twice, which would count one run as two", "seeds")
        if self.design in ("leave_one_out", "add_one_in") and not self.components:
            raise InputError(f"{self.design} needs `components`, the parts to take out or put in", "design")
        if self.components and self.design == "one_at_a_time":
            raise InputError(
                "say how to use them: set design to leave_one_out, add_one_in or factorial", "components"
            )
        if not (self.vary or self.arms or self.components):
            raise InputError("there is nothing to compare; add `vary`, `arms` or `components`")
        return self

    @property
    def runs_per_arm(self) -> int:
        return len(self.seeds) + len(self.tune_lr)
