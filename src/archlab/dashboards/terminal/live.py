"""Progress while a study runs: a live panel on a terminal, and plain lines anywhere else."""

from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from archlab.dashboards.tables.formats import budget, count, duration, fixed
from archlab.dashboards.tables.table import Table
from archlab.studies.execution.runner import Runner
from archlab.studies.results import Progress, front_of
from archlab.studies.storage import Trial

MOST_ROWS = 8


class LiveView:
    def __init__(self, console: Console, panel: bool = True) -> None:
        self.console, self.panel = console, panel
        self.live: Live | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.live:
            self.live.stop()

    def begin(self, runner: Runner) -> None:
        self.runner, self.record, self.resolved = runner, runner.record, runner.study.resolved
        self.at_once, trainer, progress = 1, self.resolved.trainer, self._progress()
        before = f", {progress.ended} ended" if progress.ended else ""
        precision = f", in {trainer.precision}" * (trainer.precision != "auto")
        limits = budget(progress.planned, runner.study.spec.search.hours)
        self.note(f"{self.resolved.name}: {limits}{before}; recipe {trainer.recipe}{precision}")
        if self.panel and self.console.is_terminal:
            self.live = Live(
                console=self.console, get_renderable=self._panel, refresh_per_second=2, transient=True
            )
            self.live.start()

    def note(self, text: str) -> None:
        self.console.print(Text(text), soft_wrap=True)

    def ended(self, trial: Trial) -> None:
        again = " (taken up again)" * bool(trial.repeated_seconds)
        self.at_once = max(self.at_once, len(self.runner.running) + 1)
        if self.live and trial.state in ("complete", "pruned"):
            return
        metric = trial.metric if trial.metric in trial.curve else f"test_{self.resolved.metric}"
        error = trial.result.get(metric, trial.error)
        outcome = {
            "complete": f"{fixed(error)}% {metric.replace('_', ' ')}",
            "pruned": f"pruned at epoch {trial.epochs} with {fixed(error)}%",
            "diverged": f"diverged in epoch {trial.epochs}",
            "failed": f"failed: {trial.result.get('error')}",
        }[trial.state]
        leads = ", on the front" if trial in self._front() else ""
        self.note(
            f"[{self._count('/')}] {'' if trial.arm else f'trial {trial.number} '}{_name(trial)} "
            f"({count(trial.params)}): {outcome}{again}{leads}{self._time_left()}"
        )

    def _panel(self) -> RenderableType:
        running, total = self._running(), self._progress().planned
        parts: list[RenderableType] = [
            ProgressBar(1, max(self._done() / total if total else 0, self.runner.time_spent), width=20),
            Text(f"  {self._count(' of ')} trials ended, {len(running)} running{self._time_left()}"),
        ]
        for title, trials in (("Running", running), ("Front so far", self._front())):
            shown = trials[:: 1 + (len(trials) - 1) // MOST_ROWS] if trials else []
            columns = {
                title: [f"{trial.number:>3} {_name(trial)}" for trial in shown],
                "Params": [count(trial.params) for trial in shown],
                "Epoch": [f"{trial.epochs}/{trial.planned_epochs}" for trial in shown],
                "Val error %": [fixed(trial.error) for trial in shown],
            }
            parts += [Text(), Table(columns, left=[title])] if shown else []
        return Group(*parts)

    def _progress(self) -> Progress:
        return Progress.of(self.record, self.resolved)

    def _front(self) -> list[Trial]:
        return front_of(list(self.record.trials), self.resolved.search.size_objective)

    def _running(self) -> list[Trial]:
        return [self.record.trials[number] for number in list(self.runner.running)]

    def _count(self, of: str) -> str:
        progress = self._progress()
        return f"{progress.ended}{of}{progress.planned}" if progress.planned else str(progress.ended)

    def _done(self) -> float:
        size, jobs = self.runner.dataset.shape[1:], list(self.runner.running.values())
        running = (job.recipe.work_done(size, self.record.trials[job.trial].epochs) for job in jobs)
        return self._progress().ended + sum(running)

    def _time_left(self) -> str:
        """At the training speed so far, with as many trials at once as there have been."""
        self.at_once = max(self.at_once, len(self.runner.running))
        total, hours, done = self._progress().planned, self.runner.study.spec.search.hours, self._done()
        guesses = [3600 * hours - self.record.elapsed] if hours else []
        if total and done:
            spent, left = sum(trial.seconds for trial in list(self.record.trials)), total - done
            guesses.append(spent / done * left / max(1, min(self.at_once, left)))
        return f"; about {duration(min(guesses))} left" if guesses and min(guesses) > 0 else ""


def _name(trial: Trial) -> str:
    if trial.tunes:
        return f"{trial.tunes}, trying lr {trial.knobs['trainer.lr']:g}"
    return f"{trial.arm}, seed {trial.seed}" if trial.arm else trial.model
