"""What decides which trials a study runs."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

from archlab.search_space.candidates import Candidate
from archlab.studies.storage.record import Trial


@dataclass(frozen=True)
class Proposal:
    candidate: Candidate
    seed: int
    entry: int | None = None
    arm: str | None = None
    tunes: str | None = None


class Schedule(Protocol):
    total: int | None  # the trials that the study will have when it is done, if that is known

    def propose(self) -> Proposal | Trial | None:
        """A new trial, which the caller adds to the record; a pruned one to take up again; or None for now."""

    def should_stop(self, trial: Trial) -> bool:
        """Called once for each epoch of a trial but its last."""

    def ended(self, trial: Trial) -> None: ...


@dataclass
class Queue:
    """Trials that are known beforehand, and never pruned."""

    waiting: deque[Proposal]
    total: int | None

    def propose(self) -> Proposal | None:
        return self.waiting.popleft() if self.waiting else None

    def should_stop(self, trial: Trial) -> bool:
        return False

    def ended(self, trial: Trial) -> None:
        pass
