"""Writes a trial as safetensors, ONNX and an MLflow model."""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save

from archlab import data, nets
from archlab.errors import InputError, StudyError
from archlab.exports import model as models, onnx_file
from archlab.exports.module import NETWORK, NORMALIZE, load
from archlab.search_space.candidates import model_knobs
from archlab.studies.results import Results
from archlab.studies.storage import ArtifactStore, Manifest, Record, Trial
from archlab.trainers import normalize
from archlab.workflows import retrain as retraining
from archlab.workflows.launching import View


def export(results: Results, number: int, out: Path, retrain: bool, address: str | None, view: View) -> None:
    trials, manifest = results.record.trials, results.manifest
    if not 0 <= number < len(trials):
        raise InputError(f"there is no trial {number}; this study has 0 to {len(trials) - 1}", "trial")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        if not _holds(out, _id(manifest, trials[number])):
            raise InputError(f"{out} already exists and holds something else; choose another `out`")
        view.note(f"{out} holds this trial already, and is left as it is; remove it to export again")
        return
    family = _family(manifest, trials[number], manifest.base_for(results.folder))
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    run, weights = _trained(results, trials[number], retrain, address, view)
    network = family.parse(model_knobs(run.knobs))
    kind = manifest.resolved.training(run.knobs).normalize
    tensors = {NETWORK + name: tensor for name, tensor in load_file(weights).items()}
    normalizer = vars(_normalizer(results, kind))
    tensors |= {NORMALIZE + name: t.contiguous() for name, t in normalizer.items() if t is not None}
    description = _description(manifest, trials[number], run, network, kind)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
        folder = Path(scratch) / "export"
        folder.mkdir()
        (folder / models.WEIGHTS).write_bytes(save(tensors, {"archlab": json.dumps(description)}))
        text = json.dumps(description, indent=1, ensure_ascii=False)
        (folder / "model.json").write_text(text + "\n", "utf-8")
        if problem := onnx_file.write(
            load(network, manifest.data.dims, tensors), manifest.data, description, folder / models.ONNX
        ):
            view.note(f"There is no ONNX file: {problem}")
        if problem and family.code_digest:
            view.note("There is no MLflow model either, since that of your own family runs the ONNX file")
        else:
            from archlab.backends.mlflow import model

            engines = ["onnxruntime"] if family.code_digest else ["torch", "torchvision"]
            model.save(folder, Path(scratch) / "mlflow", engines)
            shutil.move(Path(scratch) / "mlflow", folder)
        out.mkdir(exist_ok=True)
        for path in list(folder.iterdir()):
            shutil.move(path, out)


def _id(manifest: Manifest, trial: Trial) -> str:
    """A copy of a study that went its own way has other trials under the same numbers."""
    return f"{manifest.id}-{trial.number}-{trial.time}"


def _holds(out: Path, identifier: str) -> bool:
    """Whether a folder is an earlier export of this very trial."""
    try:
        return models.read_description(out / models.WEIGHTS)["id"] == identifier
    except InputError:
        return False


def _trained(
    results: Results, trial: Trial, retrain: bool, address: str | None, view: View
) -> tuple[Trial, Path]:
    """The run whose weights are exported, and their file."""
    kept = ArtifactStore(results.record)
    if trial.state == "complete" and kept.has_weights(trial.number):
        return trial, kept.weights(trial.number)
    [earlier] = retraining.found(results.folder, [(trial, trial.seed)])
    if not retrain and not (earlier and earlier.state == "complete"):
        why: str = "off the front, so its weights were dropped" if trial.state == "complete" else trial.state
        why = f"damaged in {kept.weights(trial.number)}" if kept.weights(trial.number).exists() else why
        raise InputError(f"trial {trial.number} is {why}; add --retrain to train it again")
    [run] = retraining.retrain(results.folder, [(trial, trial.seed)], address, view)
    if run.state != "complete":
        raise StudyError(f"trial {trial.number} diverged when trained again, so there is nothing to export")
    return run, ArtifactStore(Record(results.folder / retraining.FOLDER)).weights(run.number)


def _family(manifest: Manifest, run: Trial, base: Path) -> type[nets.Network]:
    stored = manifest.resolved.families[run.knobs["family"]]
    family = nets.family(stored.reference, base)
    if family.code_digest != stored.code:
        raise InputError(f"the code of {family.family} has changed since training; put it back to export")
    return family


def _normalizer(results: Results, kind: str) -> normalize.Normalize:
    """The manifest has each channel's statistics. Those of each pixel need the data again."""
    facts = results.manifest.data
    if kind in normalize.BY_CHANNEL:
        return normalize.by_channel(kind, facts.mean, facts.std, width=facts.cached_shape[2])
    written, base = results.manifest.written["data"], results.manifest.base_for(results.folder)
    spec = data.DataSpec.parse(vars(results.resolved.data) | written).anchored(base)
    dataset = data.prepare(spec, stored=ArtifactStore(results.record).load_split())
    facts.check(dataset)
    return normalize.fit(kind, dataset)


def _description(
    manifest: Manifest, trial: Trial, run: Trial, network: nets.Network, kind: str
) -> dict[str, Any]:
    channels, height, width = manifest.data.cached_shape
    scaling = f"scale deeper values so that {white} is 255, " if (white := manifest.data.white) else ""
    return {
        "format": models.FORMAT,
        "study": manifest.name,
        "trial": trial.number,
        "id": _id(manifest, trial),
        "model": run.model,
        "family": network.family,
        "own_family": network.code_digest,
        "knobs": model_knobs(run.knobs),
        "params": run.params,
        "macs": run.macs,
        "input": list(manifest.data.shape),
        "classes": manifest.data.classes,
        "preprocessing": {
            "fit_to": list(manifest.data.cached_shape),
            "outside_the_model": (
                f"{scaling}turn upright by EXIF, lay over white, convert to {'RGB' if channels == 3 else 'grey'}, "
                f"and apply Pillow's ImageOps.fit(image, ({width}, {height}), BICUBIC); stack as N x H x W x C of uint8"
            ),
            "normalize": kind,
            **({"white": manifest.data.white} if manifest.resolved.data.edition > 1 else {}),
        },
        "val_error": run.error if run.metric in run.curve else None,
        "test_error": run.result.get("test_error"),
        "class_errors": run.result.get("class_errors"),
        "data_fingerprint": manifest.data.fingerprint,
    }
