"""The training that each search method needs to reach 95% of a recorded table's hypervolume."""

import argparse
import json
import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from archlab.data import cache_dir
from benchmarks.measuring import header, row
from benchmarks.search import plot, table
from benchmarks.search.compare import OURS, Score, compare


def summary(scores: dict[str, Score]) -> dict[str, Any]:
    return {
        "cost_to_95": {method: s.cost if s.cost < math.inf else None for method, s in scores.items()},
        "lower_bounds": [method for method, s in scores.items() if s.at_least],
        "front_members_pruned": {method: s.pruned for method, s in scores.items()},
        "settings": {method: s.setting for method, s in scores.items()},
    }


def show(scores: dict[str, Score], workers: int, members: int) -> None:
    header(f"{workers} at a time", "setting", "cost", "of archlab's", f"pruned, of the front's {members}")
    for method, score in scores.items():
        over = "over " * score.at_least
        costs = [f"{over}{score.cost:.1f}", f"{over}{score.cost / scores[OURS].cost:.2f}x"]
        row(
            method, score.setting, *(costs if score.cost < math.inf else ["never", ""]), f"{score.pruned:.1f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("--table", type=Path, required=True, help=table.__doc__)
    parser.add_argument("--seeds", type=int, default=21)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--keep", type=Path, default=cache_dir() / "replays", help="the peers' cache")
    parser.add_argument("--plot", type=Path, help="an SVG, PNG or PDF file to draw the one-worker replays in")
    options = parser.parse_args()
    try:
        members = len(table.read(options.table).front)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        one, eight = (compare(options.table, options.seeds, n, options.keep, pool) for n in (1, 8))
    if options.json:
        about = {"table": options.table.name, "seeds": options.seeds, "front_members": members}
        print(json.dumps(about | summary(one) | {"with_8_workers": summary(eight)}, indent=2))
    else:
        show(one, 1, members)
        show(eight, 8, members)
    if options.plot:
        plot.save(one, options.table.name, options.plot)
