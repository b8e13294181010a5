"""From knob values to a sized network with its recipe."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any

from archlab.errors import InputError, suggest, under
from archlab.nets import Dims, Network, Size
from archlab.trainers import Recipe

Knobs = dict[str, Any]

TRAINER = "trainer."
RECIPE = "trainer.recipe"
LIMITS = {"params": 2 * 10**9, "macs": 10**13}


def model_knobs(knobs: Mapping[str, Any]) -> Knobs:
    return {name: value for name, value in knobs.items() if name != "family" and not name.startswith(TRAINER)}


def trainer_knobs(knobs: Mapping[str, Any]) -> Knobs:
    return {name.removeprefix(TRAINER): value for name, value in knobs.items() if name.startswith(TRAINER)}


def trainable_size(network: Network, dims: Dims) -> Size:
    size = network.size(dims)
    for measure, limit in LIMITS.items():
        if getattr(size, measure) > limit:
            raise InputError(
                f"{network.name} has {getattr(size, measure):,} {measure}, over the limit of {limit:,}"
            )
    return size


@dataclass(frozen=True)
class Candidate:
    network: Network
    recipe: Recipe
    size: Size
    knobs: Knobs  # the family and every active knob: enough to resolve this candidate again
    identity: Hashable
    dims: Dims
    entry: int | None = None  # of a space

    def measure(self, objective: str) -> int:
        return getattr(self.size, objective)


@dataclass(frozen=True)
class Resolver:
    """What a study's knobs mean: its images and classes, its families and their defaults, and its recipes."""

    dims: Dims
    families: Mapping[str, type[Network]]
    defaults: Mapping[str, Knobs]
    recipes: Mapping[str, Recipe]
    default_recipe: str
    effects: Callable[[Recipe], dict[str, Any]] | None = None  # on the study's data

    def resolve(self, knobs: Mapping[str, Any], entry: int | None = None) -> Candidate:
        family = knobs["family"]
        network = self.families[family].parse(self._model_knobs(knobs))
        if not network.code_digest and vars(network).get("dropout") == "between":
            # Blocks of one conv have no place between two, and such a net must not be labelled with dropout.
            without = network.parse(vars(network) | {"dropout": "none"})
            network = without if without.identity(self.dims) == network.identity(self.dims) else network
        recipe = self._recipe(knobs)
        settings = self._effective(family, recipe)
        active = {"family": family, **network.knobs()}
        active |= {RECIPE: knobs[RECIPE]} if RECIPE in knobs else {}
        active |= {TRAINER + name: getattr(recipe, name) for name in settings if TRAINER + name in knobs}
        size = trainable_size(network, self.dims)
        identity = network.identity(self.dims), *settings.items()
        return Candidate(network, recipe, size, active, identity, self.dims, entry)

    def order(self, family: str) -> list[str]:
        """Every knob of a family and the trainer, each after those that it depends on."""
        settings = (TRAINER + name for name in Recipe.model_fields if name != "precision")
        return [*self.families[family].model_fields, RECIPE, *settings]

    def is_active(self, knob: str, earlier: Mapping[str, Any]) -> bool:
        if knob.startswith(TRAINER):
            settings = self._effective(earlier["family"], self._recipe(earlier))
            return knob == RECIPE or knob.removeprefix(TRAINER) in settings
        return self.families[earlier["family"]].is_active(knob, self._model_knobs(earlier))

    def check_name(self, family: str, knob: str) -> None:
        known = self.order(family)
        if knob == TRAINER + "precision":
            raise InputError("a study has one precision, so that its runs are alike; set it under `trainer`")
        if knob not in known:
            own = self.families[family].model_fields
            fix = f"did you mean {TRAINER + knob!r}?" if TRAINER + knob in known else None
            choices = known if knob.startswith(TRAINER) else own
            fix = fix or (suggest(knob, choices) if choices else "it has none")
            if self.families[family].code_digest:
                fix += " (an argument is a knob if its default is a number, a string, a bool or None)"
            raise InputError(f"{family} has no knob {knob!r}; {fix}")

    def check(self, family: str, knob: str, value: Any) -> Any:
        """One value of one knob, normalised."""
        self.check_name(family, knob)
        if isinstance(value, list | dict):
            raise InputError(f"{value!r:.60} should be one value; write a list as a string, such as 'B(3,1)'")
        try:
            if knob == RECIPE:
                return value
            if knob.startswith(TRAINER):
                return getattr(self._recipe({knob: value}), knob.removeprefix(TRAINER))
            return self.families[family].check_knob(knob, value)
        except InputError as error:
            raise InputError(error.message) from None

    def checked(self, knobs: Knobs) -> Knobs:
        """A family and one value for each of some knobs, normalised."""
        checked = {}
        for knob, value in knobs.items():
            with under(knob):
                checked[knob] = value if knob == "family" else self.check(knobs["family"], knob, value)
        return checked

    def _effective(self, family: str, recipe: Recipe) -> dict[str, Any]:
        """What each setting comes to, of those that have an effect on this family and data."""
        if not self.effects:
            return recipe.settings()
        effects = self.effects(recipe) | dict.fromkeys(self.families[family].ignores)
        settings = ((name, effects.get(name, value)) for name, value in recipe.settings().items())
        return {name: value for name, value in settings if value is not None}

    def _model_knobs(self, knobs: Mapping[str, Any]) -> Knobs:
        return self.defaults[knobs["family"]] | model_knobs(knobs)

    def _recipe(self, knobs: Mapping[str, Any]) -> Recipe:
        recipe = self.recipes[knobs.get(RECIPE, self.default_recipe)]
        changes = {name: value for name, value in trainer_knobs(knobs).items() if name != "recipe"}
        return Recipe.parse(vars(recipe) | changes) if changes else recipe
