"""Readers of the known data sets' published files. Images come out as N x H x W x C."""

import gzip
import pickle
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

Part = tuple[np.ndarray, np.ndarray]  # images and labels


def read_idx(file: Path) -> np.ndarray:
    data = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
    if data[:3] != b"\0\0\x08":
        raise ValueError(f"{file.name} is not an IDX file of bytes")
    shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
    return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def read_svhn(file: Path) -> Part:
    from scipy.io import loadmat

    arrays = loadmat(file)
    return arrays["X"].transpose(3, 0, 1, 2), arrays["y"].ravel() % 10  # the digit 0 is labelled 10


def read_cifar(files: Sequence[Path], names: Sequence[str]) -> tuple[list[Part], list[str]]:
    """The batches and the class names, from loose files or one tarball. The last name is the metadata's."""
    loaded = {name: _ArrayUnpickler(stream, encoding="latin1").load() for name, stream in _open(files, names)}
    *batches, meta = (loaded[name] for name in names)
    parts = [
        (
            batch["data"].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1),
            np.array(batch.get("fine_labels") or batch["labels"]),
        )
        for batch in batches
    ]
    return parts, meta.get("fine_label_names") or meta["label_names"]


def _open(files: Sequence[Path], names: Sequence[str]) -> Iterator[tuple[str, IO[bytes]]]:
    if len(files) == 1:
        with tarfile.open(files[0]) as archive:
            for member in archive:
                if (name := Path(member.name).name) in names and (content := archive.extractfile(member)):
                    yield name, content
    else:
        for name, file in zip(names, files, strict=True):
            with file.open("rb") as stream:
                yield name, stream


class _ArrayUnpickler(pickle.Unpickler):
    """Builds plain values and NumPy arrays, and runs nothing else."""

    _ALLOWED = (
        ("numpy", "ndarray"),
        ("numpy", "dtype"),
        ("numpy._core.multiarray", "_reconstruct"),
        ("numpy._core.numeric", "_frombuffer"),
        ("_codecs", "encode"),
    )

    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in self._ALLOWED:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which a CIFAR batch never does")
        return super().find_class(module, name)
