import json
import logging
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import ExitStack, closing
from logging.handlers import BufferingHandler

import pytest

import archlab
from archlab import InputError, api, nets
from archlab.backends.mlflow import background, mirror, server as ui, store, views
from archlab.config import catalog
from archlab.trainers import Recipe
from tests.helpers import free_port, mlflow_runs, search, wait_for


def histories(runs, uri=None):
    logged, client = mlflow_runs(runs, "s", uri)
    return {
        number: (
            run.info.status,
            [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, "val_error")],
        )
        for number, run in logged.items()
    }


def recorded(results):
    status = {"complete": "FINISHED", "pruned": "KILLED"}
    return {
        t.number: (status[t.state], list(enumerate(t.curve["val_error"], 1))) for t in results.record.trials
    }


def test_a_server_that_goes_away_gets_every_metric_once_and_no_secret_is_kept(
    simulated, runs, tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr(background, "EVERY_SECONDS", 0.1)
    remote, port, usual = shutil.copytree(runs, tmp_path / "remote"), ui.choose_port(None), simulated.error
    uri = f"http://me:hunter2@127.0.0.1:{port}"
    said = []

    def has_noticed():
        said.extend(capfd.readouterr())
        return "MLflow can't be reached" in "".join(said)

    def has_first_epoch():
        from archlab.backends.mlflow import store

        return store.connect(runs, uri).get_experiment_by_name("s") and histories(runs, uri).get(1, (0, 0))[1]

    with ExitStack() as server:

        def error(job, epoch):
            if (job.trial, epoch) == (1, 2):
                wait_for(has_first_epoch)
                server.close()
            if (job.trial, epoch) == (4, 1):
                wait_for(has_noticed)
                server.enter_context(ui.running(remote, port))
            return usual(job, epoch)

        simulated.error = error
        server.enter_context(ui.running(remote, port))
        (tmp_path / "study.yaml").write_text(repr(search(6)))
        results = simulated.run(tmp_path / "study.yaml", dir=runs, set=[f"tracking.uri={uri}"])
        assert histories(runs, uri) == recorded(results)
        with pytest.raises(InputError, match=f"port {port} can't be used"):
            ui.choose_port(port)
        assert ui.choose_port(None) != port
    assert "hunter2" not in "".join([*said, *capfd.readouterr()])
    assert not [path for path in runs.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_an_absent_server_is_caught_up_by_the_next_launch(simulated, runs, monkeypatch, capsys):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{closed.getsockname()[1]}")
        simulated.run(search(3), dir=runs)
    assert "MLflow is not up to date" in capsys.readouterr().err
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    results = simulated.run(search(3), dir=runs)
    assert histories(runs) == recorded(results)


def test_a_stalled_server_holds_up_no_trial(simulated, runs, monkeypatch):
    last_trial, send, usual = threading.Event(), mirror.Mirror.send, simulated.error
    monkeypatch.setattr(mirror.Mirror, "send", lambda *arguments: last_trial.wait(60) and send(*arguments))
    simulated.error = lambda job, epoch: (job.trial == 5 and last_trial.set()) or usual(job, epoch)
    results = simulated.run(search(6), dir=runs)
    assert histories(runs) == recorded(results)


def test_a_deleted_database_or_experiment_is_rebuilt(simulated, runs):
    results = simulated.run(search(4), dir=runs)
    _, client = mlflow_runs(runs, "s")
    client.delete_experiment(client.get_experiment_by_name("s").experiment_id)
    archlab.report(runs / "s")
    assert histories(runs) == recorded(results)
    (runs / "mlflow.db").unlink()
    archlab.report(runs / "s")
    assert (runs / "mlflow.db").exists()
    assert histories(runs) == recorded(results)


def test_two_processes_make_one_new_store(tmp_path):
    runs = tmp_path / "odd name 100% ?#"
    runs.mkdir()
    code = "import sys, pathlib; from archlab.backends.mlflow import store; "
    code += "print(store.experiment_id(store.connect(pathlib.Path(sys.argv[1]), None), 'one', None))"
    both = [
        subprocess.Popen([sys.executable, "-c", code, runs], stdout=subprocess.PIPE, cwd=tmp_path)
        for _ in range(2)
    ]
    assert [process.communicate()[0] for process in both] == [b"1\n"] * 2
    assert {path.name for path in tmp_path.rglob("*")} == {runs.name, "mlflow.db", ".mlflow.db.lock"}


def test_parallel_coordinates_never_merge_two_values():
    words = [list(catalog.ready_made("trainers")), list(nets.FAMILIES)]
    for spec in (Recipe, *nets.FAMILIES.values()):
        words += [knob["enum"] for knob in spec.model_json_schema()["properties"].values() if "enum" in knob]
    for values in (values for values in words if len(values) > 1):
        assert views.chartable([{"knob": value} for value in values]) == ["knob"]
    assert views.chartable([{"model": f"efficientnet_b{n}", "k": n, "l": 2} for n in range(2)]) == ["k"]


def test_a_database_error_is_raised_and_not_also_printed(runs):
    client = store.connect(runs, None)
    with closing(sqlite3.connect(runs / store.DATABASE)) as database:
        database.execute("DROP TABLE experiment_tags")
    printed = BufferingHandler(10)
    logging.getLogger("mlflow").addHandler(printed)
    with pytest.raises(Exception, match="no such table"):
        client.set_experiment_tag("0", "key", "value")
    logging.getLogger("mlflow").removeHandler(printed)
    assert printed.buffer == []


@pytest.mark.parametrize(
    "uri",
    [
        "me:hunter2@127.0.0.1:{}",
        "http://me:a hunter2@127.0.0.1:{}",
        "http://me:1/#?@hunter2@127.0.0.1:{}",
        "http://127.0.0.1:{}?token=hunter2",
    ],
)
def test_a_secret_is_neither_shown_nor_stored(simulated, runs, monkeypatch, capfd, uri):
    monkeypatch.setattr(background, "LAST_TRIES", 1)
    changes = [f"tracking.uri={json.dumps(uri.format(free_port()))}"]
    folder = simulated.run(search(1), dir=runs, set=changes).folder
    told = "".join(capfd.readouterr()) + api._command("s.yaml", None, changes, False, None)
    assert "MLflow" in told or "not supported" in told
    assert "hunter2" not in told + (folder / "study.json").read_text() + (folder / "record.jsonl").read_text()


@pytest.mark.parametrize("uri", ["databricks", "file:./mlruns"])
def test_an_unsupported_store_is_named_and_the_local_one_is_used(simulated, runs, capsys, uri):
    results = simulated.run(search(1, tracking=uri), dir=runs)
    assert f"{uri} is not supported" in capsys.readouterr().err
    assert histories(runs) == recorded(results)


def test_a_passing_fault_at_the_end_leaves_no_run_open_and_no_setting_changed(simulated, runs, monkeypatch):
    faults, usual = [ConnectionError("503")], mirror.Mirror.summarise

    def summarise(self, results):
        if faults:
            raise faults.pop()
        usual(self, results)

    monkeypatch.setattr(mirror.Mirror, "summarise", summarise)
    simulated.run(search(1), dir=runs)
    assert mlflow_runs(runs, "s")[0][0].data.tags["front"] == "true"
    assert "MLFLOW_HTTP_REQUEST_MAX_RETRIES" not in os.environ


def test_a_corrupt_database_is_named(simulated, runs, monkeypatch):
    monkeypatch.setattr(background, "LAST_TRIES", 1)
    (runs / store.DATABASE).write_bytes(b"no database" * 100)
    assert len(simulated.run(search(1), dir=runs).front) == 1
    with pytest.raises(InputError, match=r"mlflow\.db is damaged; move it away"), archlab.ui(runs):
        pass
