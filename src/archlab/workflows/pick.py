"""Tests a pick, by retraining it on fresh seeds and scoring it on the test images, which chose nothing."""

from dataclasses import replace

import numpy as np

from archlab.analysis.confirming import confirm, confirm_at_most
from archlab.errors import InputError
from archlab.search_space.ablation_spec import MAX_SEEDS
from archlab.studies.picking import Pick
from archlab.studies.results import Results
from archlab.workflows.launching import View
from archlab.workflows.retrain import retrain


def confirmed(results: Results, choice: Pick, seeds: int, address: str | None, view: View) -> Pick:
    if not 2 <= seeds <= MAX_SEEDS:
        raise InputError(f"{seeds} is not valid: use 2 to {MAX_SEEDS:,}", "seeds")
    if choice.images["test"] < 2:
        raise InputError(
            "confirming needs images that the search never saw, and this study has no test split; "
            "run the search under a new name with data.test_size: 0.2, which sets some aside"
        )
    chosen, best = (results.record.trials[facts["trial"]] for facts in (choice.chosen, choice.best))
    if choice.max_error is None and chosen is best:
        return replace(choice, verdict="shown")
    compared = [chosen, best] if choice.max_error is None else [chosen]
    wanted = [(trial, trial.seed + 1 + n) for n in range(seeds) for trial in compared]
    runs = retrain(results.folder, wanted, address, view)
    if diverged := sum(run.state == "diverged" for run in runs):
        return replace(choice, verdict="not shown", diverged=diverged)
    wrong = np.zeros((len(runs), choice.images["test"]), dtype=bool)
    for row, run in zip(wrong, runs, strict=True):
        row[run.result["mistakes"]] = True
    if choice.max_error is None:
        confirmation = confirm(wrong[0::2], wrong[1::2], choice.within)
    else:
        confirmation = confirm_at_most(wrong, choice.max_error)
    return replace(choice, verdict=confirmation.verdict, confirmation=confirmation)
