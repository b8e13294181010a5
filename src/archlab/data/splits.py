"""Stratified, seeded choices of images. Pure functions of labels, with no library's random generator."""

import hashlib

import numpy as np

from archlab.data.spec import DataSpec
from archlab.errors import InputError, under

SPLITS = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
DEFAULT_VAL_SIZE = 0.1


def split(
    spec: DataSpec, labels: np.ndarray, origins: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorted train, validation and test indices.

    `origins` is each image's split in the source, and identical images share a number in `groups`.
    """
    train, val, test = (np.flatnonzero(origins == origin) for origin in (TRAIN, VAL, TEST))
    own_test = test
    with under("test_size"):
        if len(test) or not spec.test_size:
            test = cut(test, labels, spec.test_size, spec.seed)
        else:
            test = hold_out(train, labels, groups, spec.test_size, f"test {spec.seed}", last=groups[val])
            train = np.setdiff1d(train, test, assume_unique=True)
    with under("val_size"):
        if spec.val_size == 0:
            train, val = np.union1d(train, val), val[:0]
        elif len(val):
            val = cut(val, labels, spec.val_size, spec.seed)
        else:
            amount = spec.val_size or DEFAULT_VAL_SIZE
            val = hold_out(train, labels, groups, amount, spec.seed, last=groups[own_test])
            train = np.setdiff1d(train, val, assume_unique=True)
    with under("train_size"):
        train = cut(train, labels, spec.train_size, spec.seed)
    return train, val, test


def cut(pool: np.ndarray, labels: np.ndarray, amount: float | None, seed: int) -> np.ndarray:
    """That amount of the pool, with each class in proportion and none left out."""
    if amount is None:
        return pool
    if amount == 0:
        return pool[:0]
    sizes = np.bincount(labels[pool])
    total, classes = _count(amount, len(pool)), np.count_nonzero(sizes)
    if not classes <= total <= len(pool):
        raise InputError(
            f"{amount} asks for {total:,} of {len(pool):,} available images in {classes:,} classes; "
            f"use {classes} to {len(pool)}"
        )
    quotas = _quotas(sizes, total, low=np.minimum(sizes, 1), high=sizes)
    ranked = pool[np.lexsort((_lots(pool, f"cut {seed}"), labels[pool]))]
    place = np.arange(len(pool)) - (np.cumsum(sizes) - sizes)[labels[ranked]]
    return np.sort(ranked[place < quotas[labels[ranked]]])


def hold_out(
    pool: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
    amount: float,
    seed: int | str,
    last: np.ndarray | tuple[()] = (),
) -> np.ndarray:
    """That amount of the pool, by whole groups, with each class in proportion and none used up.

    Groups in `last` are taken only when others run out. Large groups can leave the result a little short.
    """
    sizes = np.bincount(labels[pool])
    spare = np.maximum(sizes - 1, 0)
    total = _count(amount, len(pool))
    if total > spare.sum():
        raise InputError(
            f"{amount} asks for {total:,} of {len(pool):,} training images, and each class must keep one; "
            f"use at most {spare.sum()}"
        )
    room = _quotas(sizes, total, low=np.zeros_like(sizes), high=spare).tolist()

    names, firsts = np.unique(groups[pool], return_index=True)
    members: dict[int, dict[int, int]] = {name: {} for name in names.tolist()}  # group -> class -> images
    for name, label in zip(groups[pool].tolist(), labels[pool].tolist(), strict=True):
        members[name][label] = members[name].get(label, 0) + 1
    taken = []
    for name in names[np.lexsort((_lots(pool[firsts], f"hold out {seed}"), np.isin(names, last)))].tolist():
        if all(count <= room[label] for label, count in members[name].items()):
            taken.append(name)
            for label, count in members[name].items():
                room[label] -= count
    if not taken:
        raise InputError(f"{amount} is too little to hold an image with all of its copies; use more")
    return pool[np.isin(groups[pool], taken)]


def _count(amount: float, available: int) -> int:
    return amount if isinstance(amount, int) else max(1, round(amount * available))


def _quotas(sizes: np.ndarray, total: int, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Shares of `total` in proportion to `sizes`, by largest remainder, within bounds."""
    whole = sizes.sum()
    quotas = np.clip(sizes * total // whole, low, high)
    while gap := total - quotas.sum():
        step = np.sign(gap)
        free = np.flatnonzero(quotas < high if gap > 0 else quotas > low)
        surplus = quotas[free] * whole - sizes[free] * total
        quotas[free[np.argsort(step * surplus, kind="stable")[: abs(gap)]]] += step
    return quotas


def _lots(indices: np.ndarray, seed: str) -> np.ndarray:
    """A random number for each index. SHAKE is a standard, whereas NumPy's streams may change."""
    stream = hashlib.shake_128(seed.encode()).digest(8 * (int(indices.max()) + 1))
    return np.frombuffer(stream, "<u8")[indices]
