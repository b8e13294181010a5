"""Which images belong together, and which are left out so that no split sees another's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from archlab.data import copies, splits
from archlab.data.cache import key_of
from archlab.data.sources.base import Source
from archlab.data.spec import DataSpec
from archlab.data.splits import TRAIN, VAL, Lottery
from archlab.data.store import Store
from archlab.errors import InputError


@dataclass(frozen=True)
class Screened:
    lottery: Lottery
    origins: np.ndarray  # -1 where an image is left out
    leaking: np.ndarray  # rows with a copy, or a member of their group, in a later split of the source
    outvoted: np.ndarray  # training rows whose copies have other labels

    @classmethod
    def of(cls, spec: DataSpec, source: Source, store: Store) -> Self:
        labels, origins, groups, keys = map(store.array, ("labels", "origins", "copies", "keys"))
        if spec.edition == 1:
            return cls(Lottery(labels, groups), origins, labels[:0], labels[:0])
        group_keys = keys
        if source.groups:
            names = (source.groups[row] for row in store.array("rows").tolist())
            group_keys = np.array(
                [key_of(ascii(n).encode()) if n else k for n, k in zip(names, keys, strict=True)]
            )
            groups = copies.merged(groups, group_keys)
        lowest = group_keys.copy()
        np.minimum.at(lowest, groups, group_keys)
        pooled = np.where(origins == VAL, TRAIN, origins) if spec.val_size == 0 else origins
        leaking = splits.leaking(pooled, groups)
        outvoted = splits.outvoted(labels, store.array("identical")) & (pooled == TRAIN) & ~leaking
        kept = np.where(leaking | outvoted, -1, origins)
        return cls(
            Lottery(labels, groups, keys, lowest[groups]), kept, *map(np.flatnonzero, (leaking, outvoted))
        )

    def split(self, spec: DataSpec) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if len(np.unique(self.lottery.labels[self.origins == TRAIN])) < 2:
            raise InputError(
                f"{len(self.leaking):,} images have copies or members of their group in a later split, and "
                f"{len(self.outvoted):,} have copies under other labels; without them, fewer than two classes "
                "are left to train on. `archlab data` lists the copies",
                "source",
            )
        return splits.split(spec, self.lottery, self.origins)
