"""The benchmark's figure: how much of the true front each method holds, by the training that it has spent."""

import bisect
import statistics
from pathlib import Path

import altair as alt
import numpy as np

from benchmarks.search.compare import OURS, Score
from benchmarks.search.replay import GOAL, Outcome

COLOURS = ["#000000", "#999999", "#f0e442", "#56b4e9", "#cc79a7", "#e69f00", "#0072b2", "#009e73"]


def save(scores: dict[str, Score], title: str, file: Path) -> None:
    points = [
        {"method": method, "cost": cost, "missing": 100 * (1 - max(0.4, min(_median(score, cost), GOAL)))}
        for method, score in scores.items()
        for cost in np.geomspace(1, min(score.cost, 500), 60).tolist()
    ]
    chart = alt.Chart(alt.Data(values=points), title=title, width=300, height=220).mark_line()
    chart.encode(
        alt.X("cost:Q").scale(type="log", domain=[1, 500], nice=False).title("cost, in full trainings"),
        alt.Y("missing:Q").scale(type="log", domain=[5, 60], nice=False).title("hypervolume missing, %"),
        alt.Color("method:N").scale(domain=list(scores), range=COLOURS).title(None),
        strokeWidth=alt.condition(alt.datum.method == OURS, alt.value(3), alt.value(1.5)),
    ).save(file)


def _median(score: Score, cost: float) -> float:
    def share(outcome: Outcome) -> float:
        return outcome.progress[bisect.bisect_right(outcome.progress, cost, key=lambda at: at[0]) - 1][1]

    return statistics.median(map(share, score.outcomes))
