"""From image files to a study, a pick, an export, and back to those files."""

import base64
import dataclasses
import json
import os
import re
import shlex
import subprocess
import sys
import urllib.request
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image
from sklearn.datasets import load_digits

import archlab
from archlab import InputError
from archlab.backends.mlflow import server as ui
from archlab.data import DataSpec
from tests.helpers import cli, free_port, wait_for

ROOT = Path(__file__).parents[2]
SPACE = {"family": "wrn", "depth": 10, "k": [0.25, 0.5, 0.55], "trainer.lr": [0.1]}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Digits as colour JPEGs of several sizes, some stored on their side."""
    root, digits = tmp_path_factory.mktemp("photos"), load_digits()
    for n, (pixels, label) in enumerate(zip(digits.images[:700], digits.target, strict=False)):
        folder = root / ("test" if n % 4 == 0 else "train") / f"digit {label}"
        folder.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray((pixels[..., None] * [15, 12, 9]).astype(np.uint8)).resize((24 + n % 5, 24))
        exif = Image.Exif()
        exif[0x0112] = 6 if n % 3 else 1
        (image.rotate(90, expand=True) if n % 3 else image).save(folder / f"{n}.jpg", exif=exif)
    return root


def study(photos, **more):
    data = {"source": photos, "image_size": 10, "cache_size": 12, "val_size": 100}
    return {
        "name": "my study",
        "data": data,
        "trainer": {"epochs": 4, "batch_size": 16},
        "space": SPACE,
    } | more


def error_on(predictions):
    return 100 * np.mean([Path(row["path"]).parent.name != row["label"] for row in predictions])


def test_pick_export_predict_and_serve(inline, runs, photos):
    results = inline.run(study(photos, search={"pruner": "none", "trials": 3, "hours": 1}), dir=runs)
    front = results.front
    choice = archlab.pick(results.folder, within=100)
    assert (choice.chosen["trial"], choice.best["trial"], choice.verdict) == (
        *front["trial"].iloc[[0, -1]],
        "unconfirmed",
    )

    log = (results.folder / "record.jsonl").read_bytes()
    checked = archlab.pick(results.folder, within=100, confirm=True, seeds=2)
    fresh = [
        json.loads(line) for line in (results.folder / "retrained" / "record.jsonl").read_text().splitlines()
    ]
    errors = [event["result"]["test_error"] for event in fresh if event.get("state") == "complete"]
    assert [event["seed"] for event in fresh if event["event"] == "trial"] == [1, 1, 2, 2]
    assert checked.confirmation.difference == pytest.approx(np.mean(errors[0::2]) - np.mean(errors[1::2]))
    assert (checked.verdict, checked.confirmation.images) == ("shown", 175)
    output = cli("pick", results.folder, "--within", 100, "--confirm", "--seeds", 2)[1]
    assert "Verdict: shown" in output
    assert shlex.split(output.splitlines()[-1])[-3] == str(results.folder)
    ceiling = archlab.pick(results, max_error=100, confirm=True, seeds=2)
    assert (ceiling.trial, ceiling.verdict) == (choice.trial, "shown")
    assert ceiling.confirmation.error == pytest.approx(np.mean(errors[0::2]))
    with pytest.raises(archlab.StudyError, match="the best has"):
        archlab.pick(results, max_error=0)
    assert (results.folder / "record.jsonl").read_bytes() == log

    export = archlab.export(results.folder, choice.best["trial"])
    status, output = cli("predict", export, photos / "test", "--json")
    assert status == 0, output
    predictions = json.loads(output)
    assert error_on(predictions) == pytest.approx(choice.best["test_error"])
    assert choice.best["test_error"] < 30
    files = [row["path"] for row in predictions[::20]]
    pixels = np.stack([archlab.data.load_image(file, (3, 12, 12)) for file in files])
    expected = archlab.load_model(export).probabilities(files)
    np.testing.assert_allclose(archlab.load_model(export).module.run(pixels), expected, atol=1e-4)
    assert not [path for path in export.rglob("*") if path.suffix in (".pkl", ".pt", ".pth")]
    assert "archlab" not in (export / "mlflow" / "requirements.txt").read_text()
    with pytest.raises(InputError, match="already exists"):
        archlab.export(results, choice, out=export)
    with pytest.raises(InputError, match="this is a pick from elsewhere"):
        archlab.export(results, dataclasses.replace(choice, folder="elsewhere"))
    assert len({path.stat().st_mode for path in export.glob("model.*")}) == 1
    assert str(ROOT).encode() not in (export / "model.onnx").read_bytes()

    model, dataset = archlab.load_model(export), archlab.data.prepare(DataSpec.parse(study(photos)["data"]))
    truth = dataset.labels[dataset.val]
    wrong = model.predict(dataset.images[dataset.val])["class_index"] != truth
    by_class = 100 * wrong.groupby(truth).mean()
    assert list(choice.best["class_errors"].values()) == pytest.approx(list(by_class), abs=0.01)
    assert front["val_balanced_error"].iloc[-1] == pytest.approx(by_class.mean())

    mixed = model.predict([files[0], export / "model.json", files[1]])
    assert list(mixed["label"].iloc[::2]) == [row["label"] for row in predictions[:21:20]]
    assert list(mixed["problem"].notna()) == list(mixed["label"].isna()) == [False, True, False]

    page = (ROOT / "docs" / "decisions.md").read_text("utf-8")
    [_, example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    example = example.replace("runs/NAME/exports/trial-7", str(export)).replace("photo.jpg", files[1])
    exec(example, names := {})
    assert names["label"] == predictions[20]["label"]
    np.testing.assert_allclose(names["probabilities"], expected[1:2], atol=1e-4)

    port = free_port()
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        export / "mlflow",
        "--env-manager",
        "local",
        "--host",
        "127.0.0.1",
        "-p",
        str(port),
    ]
    server = psutil.Popen(
        command,
        env=os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"},
        cwd=runs,
        stderr=subprocess.STDOUT,
    )
    try:
        wait_for(lambda: ui._listening(port) or server.poll() is not None)
        body = {
            "dataframe_records": [
                {"image": base64.b64encode(Path(file).read_bytes()).decode()} for file in files
            ]
        }
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"},
        )
        served = json.load(urllib.request.urlopen(request))["predictions"]
    finally:
        for process in [*server.children(recursive=True), server]:
            process.kill()
    assert [row["label"] for row in served] == [row["label"] for row in predictions[::20]]


def test_dropped_weights_are_made_again_and_an_own_family_needs_no_code(inline, runs, photos):
    family = f"{ROOT / 'examples' / 'own_family' / 'separable.py'}:separable_net"
    space = {"family": family, "width": 16, "trainer.lr": [0.1, 0.01], "trainer.normalize": "zca"}
    results = inline.run(study(photos, space=space), dir=runs)
    [beaten] = results.trials[~results.trials["trial"].isin(results.front["trial"])].itertuples()
    with pytest.raises(InputError, match="weights were dropped; add --retrain"):
        archlab.export(results.folder, beaten.trial)
    export = archlab.export(results.folder, beaten.trial, retrain=True)
    assert archlab.export(results, beaten.trial) == export  # and is left as it is
    for model in (archlab.load_model(export), archlab.load_model(export, family)):
        assert error_on(model.predict(photos / "test").to_dict("records")) == pytest.approx(beaten.test_error)
    with pytest.raises(InputError, match="not an image"):
        model.predict(export / "model.json")
    with pytest.raises(InputError, match="is not an export"):
        archlab.load_model(results.folder)
    graph = export / "model.onnx"
    graph.write_bytes(graph.read_bytes().replace(b'"study": "my', b'"study": "no'))
    with pytest.raises(InputError, match="not from the same export"):
        archlab.load_model(export)
