"""What all figures share."""

import json
import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import altair as alt
import pandas as pd

# Okabe and Ito's colours, which colour-blind readers can tell apart; the yellow is darkened for white paper.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333", "#998A00"]
WIDTH, HEIGHT = 290, 200  # in points: with its axes, a figure is about as wide as a paper's text
TITLES = {
    "val_error": "Validation error (%)",
    "test_error": "Test error (%)",
    "train_error": "Training error (%)",
    "batch_error": "Error on training batches (%)",
}
ERROR_SCALE = "The error axis is logarithmic, but linear near 0."
_FONT = "Helvetica, Arial, Liberation Sans, DejaVu Sans, sans-serif"
_CONFIG = {
    "font": _FONT,
    "view": {"stroke": None},
    "axis": {"gridColor": "#ececec", "titleFontWeight": "normal", "titleFontSize": 12, "labelFontSize": 11},
    "axisY": {"labelLimit": 240},
    "legend": {
        "orient": "bottom",
        "layout": {"bottom": {"direction": "vertical", "margin": 4}},
        "labelFontSize": 11,
        "labelLimit": 240,
        "titleFontWeight": "normal",
    },
}


def chart(frame: pd.DataFrame) -> alt.Chart:
    """A chart of these rows. Users' text only ever travels as data, never in an expression or a field name."""
    alt.data_transformers.disable_max_rows()
    return alt.Chart(frame.round(4))


def colour(field: str, domain: Sequence[str], columns: int = 4, **legend: Any) -> alt.Color:
    scale = alt.Scale(domain=list(domain), range=COLOURS)
    key = alt.Legend(title=None, symbolOpacity=1, columns=columns, **legend)
    return alt.Color(f"{field}:N", scale=scale, legend=key)


def epochs(last: int) -> alt.X:
    scale = alt.Scale(domain=[1, max(2, last)], nice=False)
    return alt.X("epoch:Q", title="Epoch", scale=scale, axis=alt.Axis(tickMinStep=1, format="d"))


def error_scale(low: float, high: float) -> alt.Scale:
    """Like a log scale, but 0% has a place on it."""
    return alt.Scale(type="symlog", domain=[0.96 * low, 1.04 * high + 0.01], nice=False, zero=False)


def log_axis(low: float, high: float) -> dict[str, Any]:
    """A log scale and axis with a little room at each end, and ticks at round numbers that don't crowd."""
    low, high = low / 1.3, high * 1.2
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = [range(1, 10), (1, 2, 5), (1, 3), (1,)][bisect_left([8, 60, 2000], high / low)]
    ticks = [tick for decade in decades for step in steps if low <= (tick := step * 10.0**decade) <= high]
    axis = alt.Axis(values=ticks, labelExpr="format(datum.value, datum.value < 1000 ? '.3~r' : '~s')")
    return {"scale": alt.Scale(type="log", domain=[low, high], nice=False), "axis": axis}


def specification(figure: Any) -> dict[str, Any]:
    """The figure as Vega-Lite, at paper size."""
    spec = json.loads(figure.to_json(validate=False, indent=None))
    return {"width": WIDTH, "height": HEIGHT} | spec | {"config": _CONFIG}
