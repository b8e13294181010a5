"""A candidate as the search sees it, and its knobs as numbers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from archlab.trainers import Recipe

SHARES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)  # of a schedule: the rungs at which a curve is read
FINAL = len(SHARES) - 1

_work_done = lru_cache(maxsize=4096)(Recipe.work_done)


@dataclass(frozen=True, eq=False)
class Design:
    """All of this is known before training."""

    knobs: Mapping[str, Any]  # the active ones, and any other facts that may bear on the error
    size: float  # the second objective, or a constant
    work: float  # of one epoch, in any unit
    epochs: int
    group: int = 0  # each group gets an opening trial
    candidate: Any = None  # what it stands for in a study; a recorded table has none

    def done_after(self, epochs: int) -> float:
        """The share of its work."""
        if self.candidate is None:
            return epochs / self.epochs
        return _work_done(self.candidate.recipe, self.candidate.dims.shape[1:], epochs)

    @cached_property
    def rungs(self) -> dict[int, int]:
        """The rung of each epoch that is one."""
        return {math.ceil(share * self.epochs): rung for rung, share in enumerate(SHARES)}


def epoch_work(macs: float) -> float:
    """Time grows more slowly than MACs, since a large net makes better use of a processor."""
    return math.sqrt(macs or 1)


def reuse(params: float, macs: float) -> dict[str, float]:
    """MACs grow with parameters, so it is their ratio that tells designs of one size apart."""
    return {"macs per parameter": macs / (params or 1)}


class Encoder:
    """Log size, then each knob that varies: a number by its rank, and anything else one-hot.

    Columns are centred and about one wide. An inactive knob sits at the centre.
    """

    def __init__(self, designs: Sequence[Design]) -> None:
        sizes = np.log([design.size for design in designs])
        self.centre, self.width = sizes.mean(), max(sizes.std(), 0.01)
        self.ranks: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.words: dict[str, list[Any]] = {}
        for knob in dict.fromkeys(knob for design in designs for knob in design.knobs):
            values = [design.knobs[knob] for design in designs if knob in design.knobs]
            if len(set(values)) < 2:
                continue
            if all(isinstance(value, int | float) for value in values):
                levels, ranks = np.unique(values, return_inverse=True)
                self.ranks[knob] = levels, (np.arange(len(levels)) - ranks.mean()) / ranks.std()
            else:
                self.words[knob] = list(dict.fromkeys(values))
        widths = [1] * (1 + len(self.ranks)) + [len(words) for words in self.words.values()]
        self.owners = np.repeat(np.arange(len(widths)), widths)  # the knob of each column

    def __call__(self, design: Design) -> np.ndarray:
        knobs, row = design.knobs, [(math.log(design.size) - self.centre) / self.width]
        for knob, ranks in self.ranks.items():
            row.append(np.interp(knobs[knob], *ranks) if isinstance(knobs.get(knob), int | float) else 0)
        for knob, words in self.words.items():
            row += [(knobs[knob] == word) - 1 / len(words) if knob in knobs else 0 for word in words]
        return np.array(row)
