"""The kinds of source, and the choice among them."""

import os
from pathlib import Path

from archlab.data.geometry import Outline
from archlab.data.sources.base import Progress, Source
from archlab.data.sources.known import OUTLINES, open_known
from archlab.data.sources.layout import open_folder, open_table
from archlab.data.sources.npz import open_npz
from archlab.data.sources.tables import TABLE_SUFFIXES
from archlab.data.sources.unpacking import unzipped
from archlab.data.spec import KNOWN, DataSpec
from archlab.errors import InputError, suggest


def open_source(spec: DataSpec, progress: Progress) -> Source:
    if spec.source in KNOWN:
        return open_known(spec, progress)
    path = Path(os.path.normpath(Path(spec.source).expanduser().absolute()))
    try:
        if not path.exists():
            fix = suggest(path.name, KNOWN)
            raise InputError(
                f"{path} doesn't exist; correct the path or, for a known data set, {fix}", "source"
            )
        if path.is_dir() or (suffix := path.suffix.lower()) == ".zip":
            return open_folder(path if path.is_dir() else unzipped(path), spec, progress)
        if suffix not in (".npz", *TABLE_SUFFIXES):
            kinds = ", ".join((".zip", *TABLE_SUFFIXES))
            raise InputError(
                f"{path} is not a folder of images, a {kinds} or .npz; unpack or convert it", "source"
            )
        return (open_npz if suffix == ".npz" else open_table)(path, spec, progress)
    except OSError as error:
        raise InputError(f"can't read {error.filename or path}: {error.strerror}", "source") from None


def outline_of(spec: DataSpec) -> Outline:
    return OUTLINES.get(spec.source) or open_source(spec, lambda _: None).outline
