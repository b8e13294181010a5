"""A study's larger files: its split, the checkpoints of unfinished trials, and the weights worth keeping."""

import io
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from safetensors import SafetensorError, safe_open

from archlab.errors import InputError
from archlab.files import PARTIAL, write_atomically
from archlab.studies.storage.record import Record, Trial

SPLIT = "split.npz"


class ArtifactStore:
    def __init__(self, record: Record) -> None:
        self.record, self.folder = record, record.folder

    def load_split(self) -> dict[str, Any] | None:
        try:
            with np.load(self.folder / SPLIT) as arrays:
                return dict(arrays)
        except FileNotFoundError:
            return None
        except (BadZipFile, EOFError, ValueError) as error:
            raise InputError(f"{self.folder / SPLIT} is damaged ({error}); restore it from a copy") from None

    def save_split(self, split: dict[str, Any]) -> None:
        np.savez_compressed(content := io.BytesIO(), **split)
        write_atomically(self.folder / SPLIT, content.getvalue())

    def load_checkpoint(self, trial: int) -> bytes | None:
        """A damaged one is as good as none. PyTorch itself reads one without looking at its checksums."""
        with suppress(
            FileNotFoundError, BadZipFile, EOFError, ValueError, NotImplementedError, RuntimeError, zlib.error
        ):
            content = self._checkpoint(trial).read_bytes()
            return None if ZipFile(io.BytesIO(content)).testzip() else content
        return None

    def has_weights(self, trial: int) -> bool:
        with suppress(FileNotFoundError, SafetensorError), safe_open(self.weights(trial), "np"):
            return True
        return False

    def save_checkpoint(self, trial: int, content: bytes) -> None:
        self.record.flush()  # a checkpoint must never be ahead of the recorded epochs
        write_atomically(self._checkpoint(trial), content)

    def save_weights(self, trial: int, content: bytes) -> None:
        write_atomically(self.weights(trial), content)

    def weights(self, trial: int) -> Path:
        return self.folder / "weights" / f"{trial}.safetensors"

    def prepare(self) -> None:
        """Make the folders, and remove what is half written, or belongs to a trial that the record has lost."""
        for name in ("checkpoints", "weights"):
            (self.folder / name).mkdir(exist_ok=True)
        known = {self._checkpoint(trial.number) for trial in self.record.trials}
        for path in {*self.folder.rglob(f".*{PARTIAL}"), *self.folder.glob("checkpoints/*.pt")} - known:
            path.unlink()

    def drop(self, trials: Collection[Trial], weights_kept: Collection[Trial]) -> None:
        """The files of trials that have ended. An arm's run that failed will be tried again, from its checkpoint."""
        for trial in trials:
            if trial.settled or not (trial.arm or trial.tunes):
                self._checkpoint(trial.number).unlink(missing_ok=True)
            if trial not in weights_kept:
                self.weights(trial.number).unlink(missing_ok=True)

    def _checkpoint(self, trial: int) -> Path:
        return self.folder / "checkpoints" / f"{trial}.pt"
