"""The kinds of source, and the choice among them."""

from pathlib import Path

from archlab.data.geometry import Outline
from archlab.data.sources.base import Progress, Source
from archlab.data.sources.folder import open_folder
from archlab.data.sources.known import OUTLINES, open_known
from archlab.data.sources.npz import open_npz
from archlab.data.sources.table import open_table
from archlab.data.spec import KNOWN, DataSpec
from archlab.errors import InputError, suggest

_BY_SUFFIX = {".csv": open_table, ".tsv": open_table, ".npz": open_npz}


def open_source(spec: DataSpec, progress: Progress) -> Source:
    return open_known(spec, progress) if spec.source in KNOWN else _open_path(spec.source, progress)


def outline_of(spec: DataSpec) -> Outline:
    return OUTLINES.get(spec.source) or _open_path(spec.source, lambda _: None).outline


def _open_path(source: str, progress: Progress) -> Source:
    path = Path(source).expanduser().absolute()
    try:
        if path.is_dir():
            return open_folder(path, progress)
        if not path.exists():
            raise InputError(
                f"{path} doesn't exist; correct the path or, for a known data set, "
                + suggest(path.name, KNOWN),
                "source",
            )
        if path.suffix.lower() not in _BY_SUFFIX:
            raise InputError(f"{path} is not a folder of images, a .csv, a .tsv or an .npz", "source")
        return _BY_SUFFIX[path.suffix.lower()](path, progress)
    except OSError as error:
        raise InputError(f"can't read {error.filename or path}: {error.strerror}", "source") from None
