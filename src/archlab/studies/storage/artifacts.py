"""The large files of a study folder: checkpoints of unfinished trials, and the weights worth keeping."""

from pathlib import Path

from archlab.analysis.front import front
from archlab.files import PARTIAL, write_atomically
from archlab.studies.storage.record import Record, Trial


def weights_path(folder: Path, trial: int) -> Path:
    return folder / "weights" / f"{trial}.safetensors"


class Shelf:
    def __init__(self, record: Record, size_objective: str) -> None:
        self.record, self.size_objective = record, size_objective
        self.front: list[Trial] = []
        for name in ("checkpoints", "weights"):
            (record.folder / name).mkdir(exist_ok=True)

    def load_checkpoint(self, trial: int) -> bytes | None:
        path = self._checkpoint(trial)
        return path.read_bytes() if path.exists() else None

    def save_checkpoint(self, trial: int, content: bytes) -> None:
        self.record.flush()  # a checkpoint must never be ahead of the recorded epochs
        write_atomically(self._checkpoint(trial), content)

    def save_weights(self, trial: int, content: bytes) -> None:
        write_atomically(weights_path(self.record.folder, trial), content)

    def settle(self, trial: Trial) -> None:
        """Drop what an ended trial makes needless: its checkpoint, and weights off the front and of no arm."""
        self._checkpoint(trial.number).unlink(missing_ok=True)
        dropped = [] if trial.arm and trial.state == "complete" else [trial]
        if trial.state == "complete" and trial.entry is not None:
            rivals = sorted([*self.front, trial], key=lambda rival: rival.number)
            members = front(
                [t.size(self.size_objective) for t in rivals], [t.last("val_error") for t in rivals]
            )
            self.front = [rivals[index] for index in members]
            dropped = [rival for index, rival in enumerate(rivals) if index not in members]
        for beaten in dropped:
            weights_path(self.record.folder, beaten.number).unlink(missing_ok=True)

    def tidy(self) -> None:
        """Clear up after a driver that was killed."""
        for path in self.record.folder.rglob(f".*{PARTIAL}"):
            path.unlink()
        self.front = []
        for trial in self.record.trials:
            if trial.ended:
                self.settle(trial)

    def _checkpoint(self, trial: int) -> Path:
        return self.record.folder / "checkpoints" / f"{trial}.pt"
