"""Replays every method over seeds, and finds each peer's best setting."""

import hashlib
import json
import math
import statistics
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

from threadpoolctl import threadpool_limits

from archlab.files import write_atomically
from benchmarks.search import peers, replay, table
from benchmarks.search.ours import Archlab
from benchmarks.search.replay import Outcome

OURS = "archlab"
SLOW_PEER = "gp"  # its suggestions take most of a second each


@dataclass(frozen=True)
class Score:
    setting: str
    outcomes: list[Outcome]

    @property
    def cost(self) -> float:
        return statistics.median(outcome.cost for outcome in self.outcomes)

    @property
    def cut_off(self) -> int:
        return sum(outcome.cut_off for outcome in self.outcomes)

    @property
    def at_least(self) -> bool:
        """Whether so many replays were cut off that the true median is above `cost`."""
        return 2 * self.cut_off >= len(self.outcomes)

    @property
    def pruned(self) -> float:
        return statistics.mean(outcome.pruned for outcome in self.outcomes)


def compare(folder: Path, seeds: int, workers: int, keep: Path, pool: Executor) -> dict[str, Score]:
    """A replay is cut off at its peer's best median so far; a slow peer's, at the best of all."""
    scores: dict[str, Score] = {}
    for peer, settings in peers.settings(table.read(folder)).items():
        limit = min(score.cost for score in scores.values()) if peer == SLOW_PEER else math.inf
        for setting in settings:
            score, run = Score(setting, []), partial(_kept, keep, folder, peer, setting, workers, limit)
            # Once most seeds are cut off, the others can't bring the median under the limit.
            while len(score.outcomes) < seeds and (room := seeds // 2 + 1 - score.cut_off):
                score.outcomes.extend(pool.map(run, range(seeds)[len(score.outcomes) :][:room]))
            if peer not in scores or score.cost < limit:
                scores[peer], limit = score, score.cost
    ours = pool.map(partial(_ours, folder, workers), range(seeds))
    return {OURS: Score("default", list(ours))} | scores


def _ours(folder: Path, workers: int, seed: int) -> Outcome:
    with threadpool_limits(1):
        return replay.replay(table.read(folder), Archlab(table.read(folder), seed), workers)


def _kept(
    keep: Path, folder: Path, peer: str, setting: str, workers: int, limit: float, seed: int
) -> Outcome:
    """Kept for as long as the table, Optuna and the code that replays the peers stay the same."""
    curves = table.read(folder)
    code = "".join(Path(str(module.__file__)).read_text() for module in (peers, replay, table))
    key = hashlib.sha256(f"{curves.digest} {version('optuna')} {code}".encode()).hexdigest()[:16]
    file = keep / key / f"{peer} {setting} {workers} {seed}.json"
    outcome = Outcome(**json.loads(file.read_bytes())) if file.exists() else None
    if outcome is None or (outcome.cut_off and outcome.cost < limit):
        with threadpool_limits(1):
            outcome = replay.replay(curves, peers.settings(curves)[peer][setting](seed), workers, limit)
        file.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(file, json.dumps(vars(outcome)))
    return outcome if outcome.cost <= limit else replace(outcome, cost=limit, cut_off=True)
