"""archlab's default sampler and pruner, with a table in place of a space."""

from typing import Any

import pandas as pd
from optuna.trial import TrialState

from archlab.studies.schedules.search.designs import Design, epoch_work, reuse
from archlab.studies.schedules.search.optuna_study import OptunaStudy
from archlab.studies.schedules.search.pruner import FrontPruner
from archlab.studies.schedules.search.sampler import FrontSampler
from benchmarks.search.table import Table


class Archlab:
    """Its budget is as many trials as the table has networks. A stopped network starts over, as in a study.

    It is never told recorded times: it estimates them from MACs, unless the table counts every epoch alike.
    """

    def __init__(self, table: Table, seed: int) -> None:
        self.designs = [
            _design(table, net, knobs) for net, knobs in enumerate(table.knobs.to_dict("records"))
        ]
        self.nets = {design: net for net, design in enumerate(self.designs)}
        self.seen: dict[int, int] = {}  # the steps of each network that has been started
        sampler = FrontSampler(self.designs, seed)
        sampler.add(self.designs)
        self.trials = OptunaStudy(sampler, FrontPruner(sampler))

    def start(self) -> tuple[int, int] | None:
        if (design := self.trials.ask()) is None:
            return None
        self.seen.setdefault(self.nets[design], 0)
        self.trials.sampler.trials_spent = len(self.seen) / len(self.designs)
        return self.nets[design], 0

    def report(self, net: int, step: int, error: float) -> bool:
        if step <= self.seen[net]:
            return True
        design, self.seen[net] = self.designs[net], step
        self.trials.report(design, error)
        if step == design.epochs:
            self.trials.end(design, TrialState.COMPLETE)
        elif self.trials.should_prune(design):
            self.trials.end(design, TrialState.PRUNED)
        return design in self.trials.open


def _design(table: Table, net: int, knobs: dict[str, Any]) -> Design:
    size, alike = table.sizes[net], table.costs.min() == table.costs.max()
    macs = size if table.macs is None else table.macs[net]
    active = {knob: value for knob, value in knobs.items() if pd.notna(value)}
    return Design(active | reuse(size, macs), size, 1 if alike else epoch_work(macs), table.steps)
