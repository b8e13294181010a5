"""The figures of an ablation."""

from typing import Any

import altair as alt
import pandas as pd

from archlab.dashboards.report import style
from archlab.dashboards.tables.ablation_view import SPLITS
from archlab.studies.results import Results

_VERDICTS = dict(zip(("better", "worse", "equivalent"), style.COLOURS, strict=False))
_VERDICTS |= {"inconclusive": "#555555", "no verdict": "#bbbbbb"}
# For print in grey. With the eight colours, these tell forty arms apart.
_DASHES = [[1, 0], [6, 3], [2, 2], [6, 2, 2, 2], [10, 2]]


def forest(results: Results) -> Any:
    """Each arm's difference from the baseline's mean, with its interval and each seed's point."""
    arms, metric = results.ablation, results.manifest.metric
    assert arms is not None
    arms, runs = arms.assign(arm=arms["label"]), _runs(results)
    seeds = runs[["arm", "seed"]].assign(error=runs[metric], delta=runs[metric] - arms["mean"].iloc[0])
    summary = arms[["arm", "model", "delta", "ci_low", "ci_high", "verdict"]].assign(
        verdict=arms["verdict"].fillna("no verdict"),
        lost=[f"{n} diverged" if n else "" for n in arms["diverged"]],
    )
    y = alt.Y("arm:N", title=None, scale=alt.Scale(domain=list(arms["arm"])), axis=alt.Axis(grid=True))
    title = f"Change in {SPLITS[results.manifest.split]} error (points)"
    margin = results.design.margin or 0
    shown = pd.concat([seeds["delta"], arms["ci_low"], arms["ci_high"], pd.Series([-margin, margin])])
    reach = shown.agg(["min", "max"])
    x = alt.X("delta:Q", title=title, scale=alt.Scale(domain=list(reach), padding=12, nice=False))
    given = [verdict for verdict in _VERDICTS if verdict in set(summary["verdict"].iloc[1:])]
    scale = alt.Scale(domain=given, range=[_VERDICTS[verdict] for verdict in given])
    numbers = [alt.Tooltip(f"{name}:Q", format="+.2f") for name in ("delta", "ci_low", "ci_high")]
    colour, tips = alt.Color("verdict:N", scale=scale, title=None), ["arm:N", "model:N", "verdict:N"]
    compared = style.chart(summary.iloc[1:]).encode(y=y, color=colour, tooltip=[*tips, *numbers])
    layers = [
        style.chart(pd.DataFrame({"delta": [0]})).mark_rule(color="#444").encode(x=x),
        compared.mark_rule(strokeWidth=2.5).encode(x=alt.X("ci_low:Q", title=title), x2="ci_high:Q"),
        compared.mark_point(shape="diamond", filled=True, size=120, opacity=1).encode(x=x),
        style.chart(seeds)
        .mark_point(size=26, color="#333", strokeWidth=1, yOffset=9)
        .encode(x=x, y=y, tooltip=["arm:N", "seed:N", alt.Tooltip("error:Q", format=".2f")]),
        style.chart(summary)
        .mark_text(align="left", x=6, dy=-9, color=style.COLOURS[1])
        .encode(y=y, text="lost:N"),
    ]
    if margin:
        band = style.chart(pd.DataFrame({"delta": [-margin], "to": [margin]}))
        layers.insert(0, band.mark_rect(color=style.COLOURS[2], opacity=0.1).encode(x=x, x2="to:Q"))
    return alt.layer(*layers).properties(height=38 * len(arms))


def mean_curves(results: Results, metric: str) -> Any:
    """Each arm's mean over its finished seeds, in a band from the lowest seed to the highest."""
    rows = _by_arm(results, results.curves, "epoch", metric)
    scale = style.error_scale(rows["min"].min(), rows["max"].max())
    return _bands(results, rows, style.epochs(rows["epoch"].max()), style.TITLES[metric], scale)


def by_layer(results: Results, measure: str, title: str) -> Any:
    values = results.layers[(results.layers["measure"] == measure) & (results.layers["value"] > 0)]
    x = alt.X("layer:Q", title="Layer, from the input", axis=alt.Axis(tickMinStep=1, format="d"))
    rows = _by_arm(results, values, "layer", "value")
    return _bands(results, rows, x, title, alt.Scale(type="log", nice=False, padding=8))


def _runs(results: Results) -> pd.DataFrame:
    """The arms' finished runs, under their labels."""
    runs = results.trials[results.trials["arm"].notna() & (results.trials["state"] == "complete")]
    return runs.assign(arm=runs["arm"].map(results.manifest.label))


def _by_arm(results: Results, frame: pd.DataFrame, along: str, value: str) -> pd.DataFrame:
    """A search has no arms, so the members of its front stand in."""
    if results.manifest.arms:
        runs = _runs(results)[["trial", "arm"]]
    else:
        runs = results.front[["trial"]].assign(arm=results.front["model"])
    return frame.merge(runs).groupby(["arm", along])[value].agg(["mean", "min", "max"]).reset_index()


def _bands(results: Results, rows: pd.DataFrame, x: alt.X, title: str, y_scale: alt.Scale) -> Any:
    arms = list(map(results.manifest.label, results.manifest.arms)) or list(rows["arm"].unique())
    base = style.chart(rows).encode(x=x)
    colour = style.colour(
        "arm", arms, columns=2, symbolType="stroke", symbolFillColor="transparent", symbolSize=300
    )
    low = alt.Y("min:Q", title=title, scale=y_scale)
    dashes = alt.StrokeDash("arm:N", scale=alt.Scale(domain=arms, range=_DASHES), legend=colour["legend"])
    line = {"y": alt.Y("mean:Q", title=title), "tooltip": ["arm:N", alt.Tooltip("mean:Q", format=".3~f")]}
    band = base.mark_area(opacity=0.15).encode(y=low, y2="max:Q", color=colour)
    return alt.layer(band, base.mark_line(strokeWidth=1.8).encode(color=colour, strokeDash=dashes, **line))
