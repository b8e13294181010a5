"""Stratified, seeded and leak-free choices of images, with no library's random generator."""

import hashlib
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from archlab.data.spec import DataSpec
from archlab.errors import InputError, under

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
DEFAULT_VAL_SIZE = 0.1


@dataclass(frozen=True)
class Lottery:
    """Chooses among images by a lot for each. The lot comes from the image's key, so new images change no other's.

    Without keys it comes from the row, and ties go to the first classes, as in the first edition.
    """

    labels: np.ndarray
    groups: np.ndarray  # images that must stay together share a number, below the count of images
    keys: np.ndarray | None = None
    group_keys: np.ndarray | None = None

    def cut(self, pool: np.ndarray, amount: float | None, seed: int) -> np.ndarray:
        """That amount of the pool, with each class in proportion and none left out."""
        if amount is None:
            return pool
        if amount == 0:
            return pool[:0]
        labels, lots = self.labels[pool], self._lots(self.keys, f"cut {seed}")[pool]
        sizes = np.bincount(labels)
        total, classes = _count(amount, len(pool)), np.count_nonzero(sizes)
        if not classes <= total <= len(pool):
            raise InputError(
                f"{amount} asks for {total:,} of {len(pool):,} available images in {classes:,} classes; "
                f"use {classes} to {len(pool)}"
            )
        quotas = _quotas(sizes, total, np.minimum(sizes, 1), sizes, self._precedence(labels, lots))
        order = np.lexsort((lots, labels))
        place = np.arange(len(pool)) - (np.cumsum(sizes) - sizes)[labels[order]]
        return np.sort(pool[order][place < quotas[labels[order]]])

    def hold_out(self, pool: np.ndarray, amount: float, seed: int | str, avoiding: np.ndarray) -> np.ndarray:
        """That amount of the pool, by whole groups, with each class in proportion and none used up.

        The groups of the rows `avoiding` come last. Large groups leave the result somewhat off the amount.
        """
        labels, groups = self.labels[pool], self.groups[pool]
        lots = self._lots(self.group_keys, f"hold out {seed}")[pool]
        sizes, total = np.bincount(labels), _count(amount, len(pool))
        spare = np.maximum(sizes - 1, 0)
        if total > spare.sum():
            raise InputError(
                f"{amount} asks for {total:,} of {len(pool):,} training images, and each class must keep one; "
                f"use at most {spare.sum()}"
            )
        quotas = _quotas(sizes, total, np.zeros_like(sizes), spare, self._precedence(labels, lots)).tolist()
        members: dict[int, Counter[int]] = defaultdict(Counter)  # each group's images by class
        for name, label in zip(groups.tolist(), labels.tolist(), strict=True):
            members[name][label] += 1
        names, firsts = np.unique(groups, return_index=True)
        ranked = names[np.lexsort((lots[firsts], np.isin(names, self.groups[avoiding])))].tolist()
        taken, held = set(), Counter[int]()
        for name in ranked:
            if all(held[label] + count <= quotas[label] for label, count in members[name].items()):
                taken.add(name)
                held.update(members[name])
        for name in ranked if self.keys is not None else ():  # for a class whose groups all exceed its quota
            lacking = any(quotas[label] and not held[label] for label in members[name])
            if lacking and all(held[label] + count <= spare[label] for label, count in members[name].items()):
                taken.add(name)
                held.update(members[name])
        if not taken:
            raise InputError(
                f"{amount} can't be set aside in whole groups of images, and leave every class some"
            )
        return pool[np.isin(groups, list(taken))]

    def _lots(self, keys: np.ndarray | None, seed: str) -> np.ndarray:
        """SHAKE and SplitMix are fixed, whereas NumPy's streams may change."""
        stream = hashlib.shake_128(seed.encode())
        if keys is None:
            return np.frombuffer(stream.digest(8 * len(self.labels)), "<u8")
        lots = keys.astype(np.uint64) ^ np.frombuffer(stream.digest(8), "<u8")
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            lots = (lots ^ lots >> np.uint64(shift)) * np.uint64(factor)
        return lots

    def _precedence(self, labels: np.ndarray, lots: np.ndarray) -> np.ndarray:
        """Among classes with an equal claim to one more image, the one with the lowest lot gets it."""
        lowest = np.full(labels.max() + 1, 2**64 - 1, np.uint64)
        if self.keys is not None:
            np.minimum.at(lowest, labels, lots)
        return lowest


def split(spec: DataSpec, lottery: Lottery, origins: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorted train, validation and test rows. `origins` is each one's split in the source, or -1 to leave it out."""
    train, val, own_test = (np.flatnonzero(origins == origin) for origin in (TRAIN, VAL, TEST))
    with under("test_size"):
        if len(own_test) or not spec.test_size:
            test = lottery.cut(own_test, spec.test_size, spec.seed)
        else:
            test = lottery.hold_out(train, spec.test_size, f"test {spec.seed}", avoiding=val)
            train = np.setdiff1d(train, test, assume_unique=True)
    with under("val_size"):
        if spec.val_size == 0:
            train, val = np.union1d(train, val), val[:0]
        elif len(val):
            val = lottery.cut(val, spec.val_size, spec.seed)
        else:
            val = lottery.hold_out(train, spec.val_size or DEFAULT_VAL_SIZE, spec.seed, avoiding=own_test)
            train = np.setdiff1d(train, val, assume_unique=True)
    with under("train_size"):
        train = lottery.cut(train, spec.train_size, spec.seed)
    return train, val, test


def leaking(origins: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether each image has a member of its group in a later split."""
    latest = np.zeros_like(origins)
    np.maximum.at(latest, groups, origins)
    return origins < latest[groups]


def outvoted(labels: np.ndarray, identical: np.ndarray) -> np.ndarray:
    """Whether each image's label lacks a majority among the images with the same pixels."""
    _, inverse, votes = np.unique(
        identical * (labels.max() + 1) + labels, return_inverse=True, return_counts=True
    )
    return 2 * votes[inverse] <= np.bincount(identical)[identical]


def _count(amount: float, available: int) -> int:
    return amount if isinstance(amount, int) else max(1, round(amount * available))


def _quotas(sizes: np.ndarray, total: int, low: np.ndarray, high: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Shares of `total` in proportion to `sizes`, by largest remainder, within bounds."""
    whole = sizes.sum()
    quotas = np.clip(sizes * total // whole, low, high)
    while gap := total - quotas.sum():
        step = np.sign(gap)
        free = np.flatnonzero(quotas < high if gap > 0 else quotas > low)
        surplus = quotas[free] * whole - sizes[free] * total
        quotas[free[np.lexsort((ties[free], step * surplus))[: abs(gap)]]] += step
    return quotas
