"""Progress while a study runs: a live panel on a terminal, and plain lines anywhere else."""

from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from archlab.dashboards.tables.formats import budget, count, duration, fixed
from archlab.dashboards.tables.table import Table
from archlab.studies.execution.runner import Conductor
from archlab.studies.storage.manifest import Manifest
from archlab.studies.storage.record import Trial

MOST_ROWS = 8


class LiveView:
    def __init__(self, console: Console) -> None:
        self.console = console
        self.live: Live | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.live:
            self.live.stop()

    def begin(self, conductor: Conductor, manifest: Manifest) -> None:
        self.conductor, self.manifest, self.metric = conductor, manifest, manifest.metric
        self.over = {trial for trial in conductor.record.trials if trial.ended}
        self.ended_seconds = sum(trial.seconds for trial in self.over)
        self.at_once = 1
        trainer = manifest.resolved["trainer"]
        limits = budget(conductor.schedule.total, conductor.study.spec.search.hours)
        before = f", {len(self.over)} ended" if self.over else ""
        precision = "" if conductor.study.precision == "auto" else f", in {conductor.study.precision}"
        self.note(f"{manifest.name}: {limits}{before}; recipe {trainer['recipe']}{precision}")
        if self.console.is_terminal:
            self.live = Live(
                console=self.console, get_renderable=self._panel, refresh_per_second=2, transient=True
            )
            self.live.start()

    def note(self, text: str) -> None:
        self.console.print(Text(text), soft_wrap=True)

    def ended(self, trial: Trial) -> None:
        again = " (taken up again)" if trial in self.over else ""
        self.ended_seconds += trial.seconds
        self.over.add(trial)
        self.at_once = max(self.at_once, len(self.conductor.running) + 1)
        if self.live and trial.state in ("complete", "pruned"):
            return
        error = trial.result.get("test_error") if self.metric == "test_error" else trial.last("val_error")
        outcome = {
            "complete": f"{fixed(error)}% {self.metric.replace('_', ' ')}",
            "pruned": f"pruned at epoch {trial.epochs} with {fixed(error)}%",
            "diverged": f"diverged in epoch {trial.epochs}",
            "failed": f"failed: {trial.result.get('error')}",
        }[trial.state]
        leads = ", on the front" if trial in self.conductor.shelf.front else ""
        self.note(
            f"[{self._count('/')}] {'' if trial.arm else f'trial {trial.number} '}{_name(trial)} "
            f"({count(trial.params)}): {outcome}{again}{leads}{self._time_left()}"
        )

    def _panel(self) -> RenderableType:
        running, total = self._running(), self.conductor.schedule.total
        parts: list[RenderableType] = [
            ProgressBar(1, max(self._done() / total if total else 0, self.conductor.time_spent), width=20),
            Text(f"  {self._count(' of ')} trials ended, {len(running)} running{self._time_left()}"),
        ]
        for title, trials in (("Running", running), ("Front so far", list(self.conductor.shelf.front))):
            shown = trials[:: 1 + (len(trials) - 1) // MOST_ROWS] if trials else []
            columns = {
                title: [f"{trial.number:>3} {_name(trial)}" for trial in shown],
                "Params": [count(trial.params) for trial in shown],
                "Epoch": [f"{trial.epochs}/{trial.planned_epochs}" for trial in shown],
                "Val error %": [fixed(trial.last("val_error")) for trial in shown],
            }
            parts += [Text(), Table(columns, left=[title])] if shown else []
        return Group(*parts)

    def _running(self) -> list[Trial]:
        return [self.conductor.record.trials[number] for number in list(self.conductor.running)]

    def _count(self, of: str) -> str:
        total = self.conductor.schedule.total
        return f"{len(self.over)}{of}{total}" if total else str(len(self.over))

    def _done(self) -> float:
        first_runs = (trial for trial in self._running() if trial not in self.over)
        return len(self.over) + sum(
            self.manifest.work_done(trial.knobs, trial.epochs) for trial in first_runs
        )

    def _time_left(self) -> str:
        """At the training speed so far, with as many trials at once as there have been."""
        running, done = self._running(), self._done()
        self.at_once = max(self.at_once, len(running))
        total, hours = self.conductor.schedule.total, self.conductor.study.spec.search.hours
        guesses = [3600 * hours - self.conductor.record.elapsed] if hours else []
        if total and done:
            spent, left = self.ended_seconds + sum(trial.seconds for trial in running), total - done
            guesses.append(spent / done * left / max(1, min(self.at_once, left)))
        return f"; about {duration(min(guesses))} left" if guesses and min(guesses) > 0 else ""


def _name(trial: Trial) -> str:
    if trial.tunes:
        return f"{trial.tunes}, trying lr {trial.knobs['trainer.lr']:g}"
    return f"{trial.arm}, seed {trial.seed}" if trial.arm else trial.model
