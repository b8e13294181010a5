"""A pick in words and a table."""

from collections.abc import Iterator

from archlab.analysis.front import standard_error
from archlab.dashboards.tables import class_view
from archlab.dashboards.tables.formats import MISSING, SIZES, fixed, plural, trainer_words
from archlab.dashboards.tables.table import Table
from archlab.studies.picking import Pick


def question(pick: Pick) -> str:
    if pick.max_error is None:
        return f"The smallest model, by {pick.by}, within {pick.within:g} points of the best:"
    return f"The smallest model, by {pick.by}, with at most {pick.max_error:g}% error:"


def table(pick: Pick) -> Table:
    models = pick.chosen, pick.best
    columns = {"": ["Pick", "Best"], "Trial": [str(model["trial"]) for model in models]}
    columns["Model"] = [f"{model['model']} {trainer_words(model['knobs'])}".strip() for model in models]
    for size in ("params", "macs", pick.by):
        columns[SIZES[size].heading] = [SIZES[size].text(model[size]) for model in models]
    columns["Val error %"] = [fixed(model["val_error"]) for model in models]
    columns["Hardest class"] = [_hardest(model["class_errors"]) for model in models]
    return Table(columns, ["", "Model", "Hardest class"])


def grounds(pick: Pick) -> Iterator[str]:
    yield from class_view.warnings("The pick", pick.chosen["class_errors"])
    if pick.verdict == "unconfirmed":
        noise = standard_error(pick.best["val_error"], pick.images["val"])
        yield (
            f"Unconfirmed: each error is one run's, on {pick.images['val']:,} images (standard error {noise:.2f} "
            "points), and the best of many is partly luck."
        )
        if pick.images["test"]:
            yield "--confirm tests the claim, and trains only what an earlier confirmation did not."
    elif pick.diverged:
        yield f"Verdict: not shown. {plural(pick.diverged, 'fresh run')} diverged."
    elif (test := pick.confirmation) is None:
        yield "Verdict: shown. The pick is the best model itself, so there is nothing to compare."
    else:
        claim = f", and at most {test.upper:.2f}%"
        if pick.max_error is None:
            claim = f" and the best's {test.error - test.difference:.2f}%: "
            claim += f"a difference of {test.difference:+.2f} points, and at most {test.upper:+.2f}"
        yield (
            f"Verdict: {test.verdict}. Over {test.seeds} fresh seeds and {test.images:,} test images, "
            f"the pick's error is {test.error:.2f}%{claim} (95% confidence)."
        )
        if test.seeds_needed:
            yield f"If that holds, {test.seeds_needed:,} seeds and {test.images_needed:,} test images would show it."


def _hardest(errors: dict[str, float]) -> str:
    return "{} ({:.0f}%)".format(*max(errors.items(), key=lambda item: item[1])) if errors else MISSING
