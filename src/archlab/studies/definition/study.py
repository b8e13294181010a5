"""A study, resolved and checked: what its names refer to, and its space or arms."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from archlab import data, nets
from archlab.config import catalog
from archlab.config.document import Where
from archlab.errors import InputError, under
from archlab.search_space import ablation
from archlab.search_space.candidates import RECIPE, Candidate, Knobs, Resolver
from archlab.search_space.matching import TOLERANCE
from archlab.search_space.space import MAX_ENUMERATED, OUTSIDE, Space
from archlab.studies.definition.settings import Family, NamedRecipe, Resolved, Settings
from archlab.studies.definition.spec import MOST_TRIALS, SearchSpec, StudySpec
from archlab.studies.definition.study_file import StudyFile, knob_sets, reference_to
from archlab.trainers import Recipe


@dataclass(frozen=True)
class Study:
    file: StudyFile
    spec: StudySpec
    resolver: Resolver
    space: Space | None
    known: list[Candidate]  # what a search starts with
    arms: list[ablation.Arm]
    resolved: Resolved
    notes: list[str]

    def with_precision(self, precision: str) -> "Study":
        trainer = self.resolved.trainer.model_copy(update={"precision": precision})
        return replace(self, resolved=self.resolved.model_copy(update={"trainer": trainer}))


def resolve(file: StudyFile, stored: Settings | None = None) -> Study:
    """Check everything that needs no training. Defaults come from what the study's last launch stored."""
    earlier = stored.resolved if stored else None
    with file.document.blamed():
        spec = StudySpec.parse(_with_earlier_defaults(file.document.data, stored))
        spec = spec.model_copy(update={"data": spec.data.anchored(file.base)})
        families, references = _name_families(spec, file.base)
        main = str(spec.trainer.get("recipe", "sgd" if spec.ablation else "fast"))
        bases = _recipes(spec, main, file.base, earlier)
        with under("trainer"):
            changes = {key: value for key, value in spec.trainer.items() if key != "recipe"}
            recipes = {name: Recipe.parse(vars(base) | changes) for name, base in bases.items()}
            precision = _precision(recipes, earlier)
        with under("data"):
            dims = nets.Dims(*data.peek(spec.data))
        defaults = {name: _defaults(family, earlier) for name, family in families.items()}
        # A study from before these checks goes on with the arms and modules that it has.
        checks = not earlier or earlier.data.edition > 1
        roomy = (spec.data.cache_size or 0) > min(dims.shape[1:])
        effects = partial(Recipe.effects, size=dims.shape[1:], roomy=roomy, flips=spec.data.flips)
        resolver = Resolver(dims, families, defaults, recipes, main, effects if checks else None)
        space, arms, notes = _design(spec, resolver)
        known = list(_known(spec.search, resolver))
        loaded = _rehearsed([*known, *(arm.candidate for arm in arms)], space) if checks else {}
    resolved = Resolved(
        **{key: value for key, value in spec if key not in ("trainer", "small", "tracking")},
        metric="error",
        trainer=NamedRecipe(**vars(recipes[main]) | {"precision": precision}, recipe=main),
        other_trainers={
            n: r.model_copy(update={"precision": "auto"}) for n, r in recipes.items() if n != main
        },
        recipes=bases,
        families={
            name: Family(
                reference=references[name],
                code=family.code_digest,
                defaults=defaults[name],
                loaded=loaded.get(name, {}),
            )
            for name, family in families.items()
        },
        arms={arm.name: arm.candidate.knobs for arm in arms},
    )
    return Study(file, spec, resolver, space, known, arms, resolved, notes)


def _rehearsed(candidates: list[Candidate], space: Space | None) -> dict[str, dict[str, str]]:
    """Try the nets of the user's own families. Returns the digests of what they load, by family and name."""
    entries = enumerate(space.entries) if space else ()
    own = [index for index, entry in entries if space and space.resolver.families[entry.family].code_digest]
    loaded: dict[str, dict[str, str]] = defaultdict(dict)
    crashes: dict[str, InputError] = {}
    for candidate in [*candidates, *(each for index in own if space for each in space.examples(index))]:
        if (network := candidate.network).code_digest and network.name not in loaded[network.family]:
            try:
                loaded[network.family][network.name] = network.rehearse(candidate.dims)
            except InputError as fault:
                if isinstance(fault.__cause__, nets.FamilyError):
                    raise
                crashes.setdefault(network.family, fault)
    for family, crash in crashes.items():
        if not loaded[family]:  # a crash of only some nets misleads nobody, and costs only their trials
            raise crash
    return loaded


def _precision(recipes: dict[str, Recipe], earlier: Resolved | None) -> str:
    """The one that a recipe asks for, or else the one that the study has already settled on."""
    asked = {recipe.precision for recipe in recipes.values()} - {"auto"}
    if len(asked) > 1:
        raise InputError(f"the recipes ask for {' and '.join(sorted(asked))}; a study has one", "precision")
    return next(iter(asked), earlier.trainer.precision if earlier else "auto")


def _design(spec: StudySpec, resolver: Resolver) -> tuple[Space | None, list[ablation.Arm], list[str]]:
    if spec.data.val_size == 0 and (spec.ablation is None or spec.ablation.tune_lr):
        raise InputError("choosing among runs needs validation data, so this can't be 0", "data", "val_size")
    if spec.ablation:
        with under("ablation"):
            arms = ablation.design(spec.ablation, resolver)
        notes = [
            f"{arm.name} is matched only to {arm.mismatch:+.1%} of the baseline's size"
            for arm in arms
            if abs(arm.mismatch or 0) > TOLERANCE and arm.name not in spec.ablation.unmatched
        ]
        return None, arms, notes
    with under("space"):
        space = Space(spec.space or [], resolver, spec.search.budgets)
        notes = space.check_values()
    with under("search"):
        space.check_budgets()
        if spec.search.sampler == "grid" and not space.enumerable:
            raise InputError(
                f"a grid takes up to {MAX_ENUMERATED:,} combinations and no continuous range; "
                "give ranges a step, or choose another sampler",
                "sampler",
            )
    return space, [], notes


def _known(search: SearchSpec, resolver: Resolver) -> Iterator[Candidate]:
    if len(search.start_with) > (search.limit or MOST_TRIALS):
        raise InputError(
            f"these {len(search.start_with)} count as trials; raise search.trials", "search", "start_with"
        )
    for position, knobs in enumerate(search.start_with):
        with under("search", "start_with", position):
            candidate = resolver.resolve(resolver.checked(knobs), OUTSIDE)
            for measure, cap in search.budgets.items():
                if (size := candidate.measure(measure)) > cap:
                    raise InputError(f"{candidate.network.name} has {size:,} {measure}, over max_{measure}")
        yield candidate


def _with_earlier_defaults(written: dict[str, Any], earlier: Settings | None) -> dict[str, Any]:
    """A setting that was left out then and is left out now keeps the value that it had then."""
    values = copy.deepcopy(written)
    if earlier is None or ("ablation" in written) != bool(earlier.resolved.ablation):
        return values
    stored = earlier.resolved.model_dump() | {"trainer": {"recipe": earlier.resolved.trainer.recipe}}
    for section in ("data", "trainer", "ablation" if "ablation" in written else "search"):
        if isinstance(now := values.setdefault(section, {}), dict):
            then = earlier.written.get(section, {})
            values[section] = {key: value for key, value in stored[section].items() if key not in then} | now
    return values


def _knob_sets(spec: StudySpec) -> Iterator[tuple[Where, Knobs]]:
    sections = {"space": spec.space, "search": vars(spec.search)}
    return knob_sets(sections | {"ablation": spec.ablation and vars(spec.ablation)})


def _name_families(spec: StudySpec, base: Path) -> tuple[dict[str, type[nets.Network]], dict[str, str]]:
    """Load each family, and leave every mapping of knobs with a plain name as its `family`."""
    families: dict[str, type[nets.Network]] = {}
    references: dict[str, str] = {}

    def name_of(reference: Any) -> str:
        if not (isinstance(reference, str) or callable(reference)):
            raise InputError(f"{reference!r} is not a family; use one of {', '.join(nets.FAMILIES)}")
        family = nets.family(reference, base)
        if families.setdefault(family.family, family) is not family:
            raise InputError(f"two families are named {family.family}; rename one function")
        references[family.family] = reference_to(reference)
        return family.family

    for where, knobs in _knob_sets(spec):
        if "model" in knobs and "family" not in knobs and where[1] != "vary":
            with under(*where, "model"):
                _spell_out_model(knobs, whole=where[1] == "arms")
        many = where[0] == "space" or where[1] == "vary"
        with under(*where, "family"):
            if isinstance(reference := knobs.get("family"), list) and reference and many:
                knobs["family"] = [name_of(item) for item in reference]
            elif "family" in knobs:
                knobs["family"] = name_of(reference)
            elif where[0] != "ablation" or where[1] == "baseline":
                raise InputError(f"this key is required; use one of {', '.join(nets.FAMILIES)}")
    return families, references


def _spell_out_model(knobs: Knobs, whole: bool) -> None:
    """`model: wrn-28-10` stands for its family and knobs; in an arm, for all, so none is the baseline's."""
    network = nets.named(str(knobs.pop("model")))
    knobs |= {"family": network.family} | (vars(network) if whole else network.knobs()) | knobs


def _defaults(family: type[nets.Network], earlier: Resolved | None) -> Knobs:
    current = {name: field.default for name, field in family.model_fields.items() if not field.is_required()}
    stored = earlier.families.get(family.family) if earlier and not family.code_digest else None
    return current | (stored.defaults if stored else {})


def _recipes(spec: StudySpec, main: str, base: Path, earlier: Resolved | None) -> dict[str, Recipe]:
    wanted: dict[str, Where] = {main: ("trainer", "recipe")}
    for where, knobs in _knob_sets(spec):
        names = knobs.get(RECIPE, [])
        for name in names if isinstance(names, list) else [names]:
            if not isinstance(name, str):
                raise InputError(f"{name!r} is not a recipe's name", *where, RECIPE)
            wanted.setdefault(name, (*where, RECIPE))
    stored = earlier.recipes if earlier else {}
    recipes = {}
    for name, where in wanted.items():
        if name in stored and not (base / name).is_file():
            recipes[name] = stored[name]
        else:
            with under(*where):
                path = catalog.find("trainers", name, base)
            recipe = Recipe.read(path)
            # What the file leaves open is settled when the study begins.
            settled = stored.get(name) or recipe.model_copy(update={"muon_at_lr": recipe.lr})
            left_open = {"muon_at_lr", "keep_statistics"} - recipe.model_fields_set
            recipes[name] = recipe.model_copy(update={key: getattr(settled, key) for key in left_open})
    return recipes
