"""How one driver copes with many trials and many workers."""

import statistics
import time
from typing import Any
from unittest.mock import patch

import psutil

from benchmarks.measuring import header, row
from benchmarks.study import trivial

EPOCH_SECONDS = 10


def growth(trials: int) -> None:
    """The driver's time per trial and its memory, after a tenth of the trials and after all."""
    tenth, marks, figures = trials // 10, [], []
    header("up to trial", "wall ms a trial", "driver CPU ms a trial", "driver MB")

    def ended(_: Any) -> None:
        marks.append((time.monotonic(), time.process_time()))
        if len(marks) % tenth == 0:  # over the last 60% of each tenth, which leaves out the start-up
            span = 3 * tenth // 5
            times = [
                1000 * (now - then) / span for now, then in zip(marks[-1], marks[-1 - span], strict=True)
            ]
            figures.append([*times, psutil.Process().memory_info().rss / 2**20])
            row(len(marks), *(f"{figure:.0f}" for figure in figures[-1]))

    trivial.run(trials, 3, ended)
    row(
        "last over first",
        *(f"{late / early:.2f}x" for early, late in zip(figures[0], figures[-1], strict=True)),
    )


def choices() -> None:
    """How long the default search takes to choose a trial, and keeps running ones waiting, after 1,000 trials."""
    from archlab.studies.schedules.search.schedule import Search

    times: dict[str, list[float]] = {"_choose": [], "next_trial": [], "should_stop": []}

    def timed(name: str, method: Any) -> Any:
        def call(search: Search, *arguments: Any) -> Any:
            start, result = time.perf_counter(), method(search, *arguments)
            late = len(search.record.trials) >= 1000
            if late and (
                name != "next_trial" or any(not trial.ended for trial in search.record.trials[-200:])
            ):
                times[name].append(1000 * (time.perf_counter() - start))
            return result

        return call

    with patch.multiple(Search, **{name: timed(name, getattr(Search, name)) for name in times}):
        trivial.run(1150, 9, lambda _: None)
    header("ms", "calls", "median", "mean", "most")
    titles = ["a choice, in its thread", "asking for it, while trials run", "judging a report"]
    for title, each in zip(titles, times.values(), strict=True):
        row(
            title, len(each), *(f"{figure(each):.0f}" for figure in (statistics.median, statistics.mean, max))
        )


def workers(count: int) -> None:
    """How busy real workers are kept, at the rate of reports that 256 would send at 10 s an epoch and beyond."""
    from archlab.backends.ray import connection
    from archlab.studies.execution import resources

    header("workers", "s an epoch", "as many as, at 10 s", "busy", "reports a second")
    for equivalent in (256, 1024):
        sleep, trials = EPOCH_SECONDS * count / equivalent, []
        with (
            patch.object(
                connection.ray,
                "init",
                lambda real=connection.ray.init, **options: real(**options | {"num_cpus": count}),
            ),
            patch.object(resources, "WORKER_BYTES", 1),
        ):
            trivial.run(count * equivalent // 64, 10, trials.append, "none", sleep)
        # From when the last worker has started to when the last trial does.
        start = sorted(trial.curve["time"][0] for trial in trials if trial.number < count)[-1]
        end = max(trial.time for trial in trials)
        rate = sum(start < at <= end for trial in trials for at in trial.curve["time"]) / (end - start)
        row(count, sleep, equivalent, f"{rate * sleep / count:.0%}", f"{rate:.0f}")
