"""Brings MLflow into line with a study's record. It keeps no state of its own on disk."""

import hashlib
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow.entities import Metric, Param, Run, RunTag

from archlab.backends.mlflow import store, views
from archlab.studies.results import Results
from archlab.studies.storage import Manifest, Record, Trial

_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "interrupted": "KILLED"}
_STATUS |= {"diverged": "FAILED", "failed": "FAILED"}
_SUMMARY = ["n", "diverged", "mean", "sd", "median", "delta", "ci_low", "ci_high", "p_adjusted"]
_SUMMARY += ["test_mean", "test_sd"]


@dataclass
class _Sent:
    """What MLflow is known to hold of one trial."""

    run: str
    state: str | None = None
    epochs: int = 0


class Mirror:
    """Sending anything twice is harmless: metrics carry the record's times, and MLflow drops exact repeats."""

    def __init__(self, record: Record, manifest: Manifest, uri: str | None) -> None:
        self.folder, self.manifest, folder = record.folder, manifest, record.folder
        self.client = store.connect(folder.resolve().parent, uri)
        artifacts = None if uri and not uri.startswith("sqlite") else folder / "mlflow"
        self.experiment = store.experiment_id(self.client, manifest.name, artifacts)
        self.sent: dict[int, _Sent] = {}
        self.summaries: dict[str, Run] = {}
        self.on_front: set[int] = set()
        self.charted: list[str] | None = None
        starts = {str(trial.number): _ms(trial.time) for trial in list(record.trials)}
        for run in self._runs():
            # A copy of the folder that went its own way has other trials under the same numbers.
            if "trial" not in run.data.tags or starts.get(run.data.tags["trial"]) == run.info.start_time:
                self._recognise(run)

    def send(self, trials: list[Trial]) -> None:
        knobs = views.chartable([trial.knobs for trial in trials[:200]])
        if knobs != self.charted:
            for key, value in views.tags(self.manifest, knobs).items():
                self.client.set_experiment_tag(self.experiment, key, value)
            self.charted = knobs
        for trial in list(trials):
            sent = self.sent.get(trial.number)
            if sent is None or (sent.state, sent.epochs) != (trial.state, trial.epochs):
                self._send(trial, sent or self._create(trial))

    def summarise(self, results: Results) -> None:
        """Tag the front's members, and give each arm a run with its statistics."""
        members = set(results.front["trial"])
        for number in members ^ self.on_front:
            self.client.set_tag(self.sent[number].run, "front", str(number in members).lower())
        self.on_front = members
        for row in [] if results.ablation is None else results.ablation.to_dict("records"):
            self._summarise_arm(row)
        compared = [self.sent[number].run for number in results.front["trial"]]
        compared += [run.info.run_id for run in self.summaries.values()]
        views.remember(self.folder, experiment=self.experiment, compared=compared)

    def attach(self, files: list[Path]) -> None:
        """The study's own files go with its first run, so that every run in a search stays one trial."""
        if self.sent:
            run = self.sent[0].run
            place = self.client.get_run(run).info.artifact_uri
            if place.startswith("file:") and not place.startswith(self.folder.resolve().as_uri()):
                return  # the folder has moved, and MLflow would write to where it was
            for file in files:
                self.client.log_artifact(run, str(file), "study")
            note = f"[The report and the study's settings](#/experiments/{self.experiment}/runs/{run}/artifacts/study)"
            self.client.set_experiment_tag(self.experiment, "mlflow.note.content", note)

    def _runs(self) -> Iterator[Run]:
        token = None
        while True:
            ours = views.own_runs(self.manifest)
            page = self.client.search_runs([self.experiment], ours, max_results=1000, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _recognise(self, run: Run) -> None:
        tags = run.data.tags
        if "trial" not in tags:
            self.summaries[tags["summary_of"]] = run
            return
        sent = self.sent[int(tags["trial"])] = _Sent(run.info.run_id)
        if run.info.status == _STATUS.get(tags["state"]):  # closing is the last step, so the rest has arrived
            sent.state, sent.epochs = tags["state"], int(tags["epochs"])
        if tags.get("front") == "true":
            self.on_front.add(int(tags["trial"]))

    def _create(self, trial: Trial) -> _Sent:
        name = f"{trial.arm} seed {trial.seed}" if trial.arm else f"{trial.number} {trial.model}"
        tags = {"archlab.study": self.manifest.id, "trial": str(trial.number), "model": trial.model}
        tags |= {key: value for key in ("arm", "tunes") if (value := getattr(trial, key))}
        run = self.client.create_run(self.experiment, _ms(trial.time), tags | {"state": "running"}, name)
        self.sent[trial.number] = _Sent(run.info.run_id, "running", epochs=-1)
        return self.sent[trial.number]

    def _send(self, trial: Trial, sent: _Sent) -> None:
        state, epochs = trial.state, trial.epochs  # read once and in this order, since the driver goes on
        if sent.state != "running":
            self.client.update_run(sent.run, "RUNNING")
        metrics = [
            Metric(key, values[index], _ms(trial.curve["time"][index]), index + 1)
            for key, values in list(trial.curve.items())
            for index in range(max(0, sent.epochs), epochs)
            if key != "time" and math.isfinite(values[index])
        ]
        metrics += [Metric(key, value, _ms(trial.time), 0) for key, value in _sizes(trial).items()]
        if state == "complete":
            metrics += [Metric(key, v, _ms(trial.updated), epochs) for key, v in _finals(trial).items()]
        params = {"seed": trial.seed, "trainer.recipe": self.manifest.resolved.training(trial.knobs).recipe}
        params |= {"trainer.epochs": trial.planned_epochs} | trial.knobs
        tags = {"state": state, "epochs": epochs, "failure": trial.result.get("error")}
        self.client.log_batch(
            sent.run,
            metrics,
            [Param(key, str(value)) for key, value in params.items() if sent.epochs <= 0],
            [RunTag(key, str(value)) for key, value in tags.items() if value is not None],
            synchronous=True,
        )
        if state != "running":
            self.client.set_terminated(sent.run, _STATUS[state], _ms(trial.updated))
        sent.state, sent.epochs = state, epochs

    def _summarise_arm(self, row: dict[Any, Any]) -> None:
        """A summary that has changed is replaced, since MLflow can't take a metric back."""
        metrics = {f"arm_{key}": row[key] for key in _SUMMARY if math.isfinite(row[key])}
        verdict = row["verdict"] if isinstance(row["verdict"], str) else "none"
        digest = hashlib.sha256(json.dumps([metrics, verdict]).encode()).hexdigest()[:16]
        if old := self.summaries.get(row["arm"]):
            if old.data.tags["archlab.digest"] == digest and old.info.status == "FINISHED":
                return
            self.client.delete_run(old.info.run_id)
        tags = {"archlab.study": self.manifest.id, "archlab.digest": digest, "summary_of": row["arm"]}
        tags |= {"verdict": verdict, "model": row["model"], "metric": row["metric"]}
        run = self.client.create_run(self.experiment, tags=tags, run_name=f"{row['arm']} (summary)").info
        logged = [Metric(key, value, run.start_time, 0) for key, value in metrics.items()]
        self.client.log_batch(run.run_id, logged, synchronous=True)
        self.client.set_terminated(run.run_id)
        self.summaries[row["arm"]] = self.client.get_run(run.run_id)


def _sizes(trial: Trial) -> dict[str, float]:
    sizes: dict[str, float] = {"params": trial.params, "macs": trial.macs, "convs": trial.convs}
    sizes |= {"latency": trial.latency} if trial.latency > 0 else {}
    return sizes | {f"log10_{key}": math.log10(value or 1) for key, value in sizes.items() if key != "convs"}


def _finals(trial: Trial) -> dict[str, float]:
    finals = {key: value for key, value in trial.result.items() if isinstance(value, float)}
    return finals | ({views.final_key(trial.metric): trial.error} if trial.metric in trial.curve else {})


def _ms(seconds: float) -> int:
    return round(1000 * seconds)
