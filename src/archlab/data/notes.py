"""One-line remarks on what a user should know about the data before training on it."""

from collections.abc import Iterator, Sequence

import numpy as np

from archlab.data.geometry import Outline, Shape
from archlab.data.leaks import Screened
from archlab.data.scale import SIXTEEN_BITS
from archlab.data.sources.base import Source, some
from archlab.data.spec import DataSpec
from archlab.data.splits import SPLITS, TRAIN, VAL
from archlab.data.store import Store

UNEVEN = 5  # the largest class over the smallest


def on_source(source: Source, store: Store) -> Iterator[str]:
    yield from source.notes
    yield from store.notes
    if store.unreadable:
        files = [f"{file['path']} ({file['reason']})" for file in store.unreadable]
        yield f"Unreadable files, left out ({len(files):,}): {some(files, 10)}"
    if store.white not in (None, SIXTEEN_BITS):
        yield f"Images of more than 8 bits are read on a scale from 0 to {store.white:,}"


def on_copies(source: Source, store: Store, screened: Screened) -> Iterator[str]:
    origins, places = store.array("origins"), store.array("rows")
    kin = "copies or members of their group" if source.groups else "copies"
    for rows, title in (
        (screened.leaking[origins[screened.leaking] == TRAIN], f"training, with {kin} in validation or test"),
        (screened.leaking[origins[screened.leaking] == VAL], f"validation, with {kin} in the test split"),
        (screened.outvoted, "training, with copies under other labels"),
    ):
        if len(rows):
            yield f"Images dropped from {title} ({len(rows):,}), such as {source.place(places[rows[0]])}"


def on_size(spec: DataSpec, outline: Outline, shape: Shape) -> Iterator[str]:
    if spec.image_size is None and (not outline.uniform or shape[1:] != (outline.height, outline.width)):
        found = f"are {outline.height}x{outline.width}" if outline.uniform else "differ in size"
        yield f"The images {found} and are brought to {shape[1]}x{shape[2]}; set image_size to choose"


def on_validation(spec: DataSpec, origins: np.ndarray, held: int) -> Iterator[str]:
    own = np.count_nonzero(origins == VAL)
    if own and not held:
        yield f"val_size is 0, so the source's {own:,} validation images join the training data"
    elif own > held:
        yield f"val_size keeps {held:,} of the source's own {own:,} validation images"
    elif isinstance(spec.val_size, int) and held != spec.val_size:
        yield f"Validation has {held:,} images, not {spec.val_size:,}, because copies and groups stay together"


def on_balance(store: Store, rows: np.ndarray) -> Iterator[str]:
    counts = np.bincount(store.array("labels")[rows])
    if counts.max() >= UNEVEN * counts[counts > 0].min():
        share = counts.max() / len(rows)
        yield (
            f"The classes are uneven: always answering {store.classes[counts.argmax()]} gives {1 - share:.0%} error. "
            "Errors count every image alike, so check those by class before you rely on a model"
        )


def on_classes(store: Store, indices: Sequence[np.ndarray]) -> Iterator[str]:
    labels = store.array("labels")
    for name, rows in zip(SPLITS, indices, strict=True):
        counts = np.bincount(labels[rows], minlength=len(store.classes))
        if len(rows) and (missing := [store.classes[label] for label in np.flatnonzero(counts == 0)]):
            yield f"Classes with no image in the {name} split ({len(missing):,}): {some(missing)}"
