"""Tells a trial that hangs from one that is slow. A working trial reports epochs and saves checkpoints."""

import time
from collections import Counter
from dataclasses import dataclass, field

GRACE_SECONDS = 15


@dataclass
class Watchdog:
    hang_seconds: float
    checkpoint_seconds: float
    began: dict[int, float] = field(default_factory=dict)
    heard: dict[int, float] = field(default_factory=dict)
    hangs: Counter[int] = field(default_factory=Counter)

    def hear(self, trial: int) -> None:
        self.heard[trial] = time.monotonic()
        self.began.setdefault(trial, self.heard[trial])

    def forget(self, trial: int) -> None:
        self.began.pop(trial, None)
        self.heard.pop(trial, None)

    def is_overdue(self, trial: int, out_of_time: bool) -> bool:
        """Evaluation is silent, so a trial may be so for as long as it had been working, and longer on a retry."""
        if trial not in self.heard:
            return False
        patience = max(self.hang_seconds, self.heard[trial] - self.began[trial]) * 2 ** self.hangs[trial]
        patience = min(patience, GRACE_SECONDS) if out_of_time else patience
        return time.monotonic() - self.heard[trial] > self.checkpoint_seconds + patience
