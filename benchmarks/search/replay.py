"""Runs a search method against a table, on a simulated clock."""

import heapq
import math
from dataclasses import dataclass
from typing import Protocol

from archlab.analysis.front import front
from benchmarks.search.table import Table

GOAL = 0.95


class Method(Protocol):
    def start(self) -> tuple[int, int] | None:
        """A network for a free worker, and the steps that it needn't repeat. None if there is none now."""

    def report(self, net: int, step: int, error: float) -> bool:
        """Whether the network trains on. Steps count from 1."""


@dataclass(frozen=True)
class Outcome:
    cost: float  # at the goal; infinite if the method ended short of it
    cut_off: bool  # the replay was stopped at `cost`, short of the goal
    pruned: int  # members of the true front that stood stopped at the end
    progress: list[tuple[float, float]]  # the cost at each gain, and the share of the true front's area


def replay(table: Table, method: Method, workers: int, limit: float = math.inf) -> Outcome:
    """Cost is the clock times the workers, so unfinished and idle time count too."""
    events: list[tuple[float, int, int]] = []
    clock, whole = 0.0, table.area(table.front)
    best: list[int] = []
    stopped: set[int] = set()
    progress = [(0.0, 0.0)]

    def outcome(cost: float, cut_off: bool = False) -> Outcome:
        return Outcome(cost, cut_off, len(stopped.intersection(table.front)), progress)

    while progress[-1][1] < GOAL:
        while len(events) < workers and (job := method.start()):
            net, done = job
            stopped.discard(net)
            heapq.heappush(events, (clock + table.costs[net], net, done + 1))
        if not events:
            return outcome(math.inf)
        clock, net, step = heapq.heappop(events)
        if clock * workers > limit:
            return outcome(limit, cut_off=True)
        goes_on = method.report(net, step, table.errors[net, step - 1])
        if step == table.steps:
            best.append(net)
            best = [best[index] for index in front(table.sizes[best], table.errors[best, -1])]
            if net in best:
                progress.append((clock * workers, table.area(best) / whole))
        elif goes_on:
            heapq.heappush(events, (clock + table.costs[net], net, step + 1))
        else:
            stopped.add(net)
    return outcome(clock * workers)
