import json
import os
import re
import signal
from contextlib import suppress

import psutil

from tests.helpers import alive, cli, mlflow_runs, search, start, trials_of, wait_for


def kill_idle(processes):
    """Ray's two agents, and a worker that had yet to connect, take up to a minute to miss a killed driver."""
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if re.search(r"Agent|agent|(setup|default)_worker\.py", " ".join(process.cmdline()[:3])):
                process.kill()


def test_a_study_survives_each_way_of_stopping_it(runs, tmp_path):
    space = [{"family": "wrn", "depth": 10, "k": {"min": 0.2, "max": 0.6}}]
    study = search(8, space, trainer={"epochs": 30, "batch_size": 32}, resources={"checkpoint_seconds": 0.1})
    study["search"]["pruner"] = "none"
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    command, folder = ["run", tmp_path / "study.yaml", "--dir", runs], runs / "s"

    def stopped_by(number):
        """Stops a launch in the middle of a trial, once it has finished another."""
        before = sum(trial.ended for trial in trials_of(folder))
        driver = start(*command)
        wait_for(
            lambda: sum(trial.ended for trial in trials_of(folder)) > before or driver.poll() is not None
        )
        wait_for(lambda: any(t.state == "running" and 3 < t.epochs < 20 for t in trials_of(folder)), 30)
        children = psutil.Process(driver.pid).children(recursive=True)
        # A terminal sends Ctrl-C to the whole group.
        os.killpg(driver.pid, number) if number == signal.SIGINT else driver.send_signal(number)
        output, _ = driver.communicate(timeout=60)
        if number == signal.SIGKILL:
            kill_idle(children)
        wait_for(lambda: not alive(children), 20)
        return driver.returncode, output

    for number in (signal.SIGINT, signal.SIGTERM):
        status, output = stopped_by(number)
        assert status == 130, output
        assert f"archlab run {tmp_path / 'study.yaml'} --dir {runs}" in output
        assert "Traceback" not in output
        assert {trial.state for trial in trials_of(folder)} == {"complete", "interrupted"}

    stopped_by(signal.SIGKILL)
    assert "running" in {trial.state for trial in trials_of(folder)}
    assert "interrupted" in cli("status", folder)[1]
    assert "RUNNING" not in {run.info.status for run in mlflow_runs(runs, "s")[0].values()}
    assert list((folder / "checkpoints").iterdir())

    status, output = cli(*command, env={"MLFLOW_RUN_ID": "0" * 32, "MLFLOW_EXPERIMENT_ID": "0"})
    assert status == 0, output
    assert [(trial.state, trial.epochs) for trial in trials_of(folder)] == [("complete", 30)] * 8
    logged, client = mlflow_runs(runs, "s")
    assert [run.info.status for run in logged.values()] == ["FINISHED"] * 8
    assert all(len(client.get_metric_history(run.info.run_id, "val_error")) == 30 for run in logged.values())
    assert not list((folder / "checkpoints").iterdir())
