"""The study file that `archlab init` writes."""

import json
import os
import shlex
from pathlib import Path
from typing import Any

from archlab import data
from archlab.errors import InputError

_HEAD = """\
# Check it with `archlab plan {file} --time`, and run it with `archlab run {file}`.
name: {name}

data:                       # {classes} classes, read as {shape}
  source: {source}
{keys}\
  flip: {flip:<5}               # true if a mirrored image keeps its label; false for text and digits
{splits}  # image_size: 32          # smaller images train much faster
  # train_size: 5000        # train on a part of the data

trainer:
  recipe: {recipe:<4}              # `archlab list` shows the others
  epochs: 30
  batch_size: {batch_size}

"""
_SEARCH = """\
space:                      # a list is a choice, {min, max} a range, one value is fixed
  - family: wrn
    depth: [10, 16, 22, 28]
    k: {min: 0.25, max: 4.0, log: true}
    block: ["B(3,3)", "B(3,1)"]
    dropout: [none, between]
    # stem_stride: [1, 2]   # a stride of 2 trains about four times as fast
    # trainer.lr: {min: 0.03, max: 0.3, log: true}
  - {family: resnext, depth: [11, 20], k: [0.25, 0.5], cardinality: [2, 4, 8], group_width: [2, 4, 8]}
  - {family: densenet, depth: [16, 28, 40], growth_rate: [6, 12, 24], bottleneck: true}

search:
  trials: 30                # it stops at whichever comes first;
  hours: 1                  # raise them later, and it goes on where it stopped
  max_params: 2M
"""
_ABLATION = """\
ablation:
  baseline: {family: wrn, depth: 16, k: 1}
  vary:                     # one change at a time
    block: ["B(3,1)", "B(1,3)"]
    dropout: [between]
  arms:                     # named changes
    deeper: {depth: 28}
  match: {params: k}        # k is solved so that every arm has the baseline's size
  seeds: 5
  margin: 0.5               # points of error within which an arm counts as equivalent
"""

ENOUGH_IMAGES = 5000  # to measure an error to about half a point
LEAST_STEPS = 15  # in an epoch


def write(source: str | Path, file: Path, ablation: bool, keys: dict[str, Any]) -> Path:
    written = data.DataSpec.parse({"source": str(source), **keys})
    spec = written.anchored(Path())
    shape, classes = data.peek(spec)
    relative = spec.source not in data.KNOWN and not Path(written.source).expanduser().is_absolute()
    place = os.path.relpath(spec.source, file.resolve().parent) if relative else spec.source
    if relative and place in data.KNOWN:
        place = f"./{place}"
    head = _HEAD.format(
        file=shlex.quote(file.name),
        name=json.dumps(
            f"{Path(spec.source).stem[:80]}-{'ablation' if ablation else 'search'}", ensure_ascii=False
        ),
        classes=classes,
        shape="x".join(map(str, shape)),
        source=json.dumps(place, ensure_ascii=False),
        keys="".join(f"  {key}: {json.dumps(getattr(spec, key))}\n" for key in keys if key != "flip"),
        flip=str(spec.flips).lower(),
        recipe="sgd" if ablation else "fast",
        **_fitted(spec, classes, ablation),
    )
    try:
        file.write_text(head + (_ABLATION if ablation else _SEARCH), "utf-8")
    except OSError as error:
        raise InputError(f"{file} can't be written: {error.strerror}") from None
    return file


def _fitted(spec: data.DataSpec, classes: int, ablation: bool) -> dict[str, object]:
    """A fifth of a small set for each split that it lacks, and batches that leave an epoch enough steps."""
    if spec.source in data.KNOWN:
        return {"splits": "", "batch_size": 128 if ablation else "auto"}
    counts = data.count(spec)
    each = min(ENOUGH_IMAGES, counts["train"] // 5, (counts["train"] - classes) // 2)
    purposes = {"val": "models are chosen on these", "test": "these check the choice"}
    lacking = [
        split for split in purposes if not counts[split] and each and getattr(spec, f"{split}_size") is None
    ]
    lines = (f"  {f'{split}_size: {each}':<26}# images set aside; {purposes[split]}\n" for split in lacking)
    left = counts["train"] - each * len(lacking)
    batch_size = next((size for size in (128, 64, 32) if left >= LEAST_STEPS * size), 16)
    return {"splits": "".join(lines), "batch_size": batch_size if ablation else "auto"}
