"""Finds images that are copies of one another, although re-encoded, resized, mirrored or lightly changed.

An image's signature is its coarse DCT, with each frequency weighted so that detail counts as much as outline.
Random hyperplanes turn it into a perceptual hash. Sorting by parts of that hash brings copies side by side,
so each image is compared with a fixed number of others.
"""

import numpy as np

FREQUENCIES = 12  # along each side
# Copies are at most this far apart, as 1 - cosine; and much less where others of their kind are nearer than USUAL.
FURTHEST, USUAL = 0.1, 0.75
REFERENCES, KIND = 512, 0.05  # an image's kind is the nearest share of a sample
SORTS, SORTED_BITS, NEIGHBOURS = 24, 24, 6
HASH_BITS, NEAR_BITS = 128, 34
# More look-alikes than this, or than half of a class, are a kind of picture, such as parts on a production line.
FEWEST_ALIKE, MOST_ALIKE = 8, 32
_CHUNK_VALUES = 2**22


def joined(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` rows, the first row that a chain of pairs leads to."""
    groups = np.arange(count)
    while len(pairs := (ends := groups[pairs])[ends[:, 0] != ends[:, 1]]):
        np.minimum.at(groups, pairs.max(1), pairs.min(1))
        while not np.array_equal(groups, further := groups[groups]):
            groups = further
    return groups


def merged(*groupings: np.ndarray) -> np.ndarray:
    """The grouping in which rows are together if any of these has them so."""
    rows = np.arange(len(groupings[0]))
    return joined(len(rows), np.concatenate([np.stack([rows, firsts(each)], 1) for each in groupings]))


def firsts(values: np.ndarray) -> np.ndarray:
    """For each row, the first one with the same value."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def near_copies(images: np.ndarray, labels: np.ndarray, identical: np.ndarray) -> np.ndarray:
    """For each image (N x H x W x C), the first of its copies. `identical` is that for the very same pixels."""
    rows = np.unique(identical)
    vectors = signatures(images)[rows]
    groups = joined(len(rows), similar_pairs(vectors))
    most = np.clip(np.bincount(labels)[labels[rows]] // 2, FEWEST_ALIKE, MOST_ALIKE)
    groups = np.where(np.bincount(groups)[groups] > most[groups], np.arange(len(rows)), groups)
    return rows[groups][np.searchsorted(rows, identical)]


def signatures(images: np.ndarray) -> np.ndarray:
    """N x 2 x F: of unit length, in the part that a mirror leaves alone and the part whose sign it turns."""
    down, across = (_cosines(side) for side in images.shape[1:3])
    weights = np.hypot(*np.ogrid[:FREQUENCIES, :FREQUENCIES]).astype(np.float32)
    across = np.repeat(across, images.shape[3], axis=1).T  # which also sums the channels
    step = 1 + _CHUNK_VALUES // images[0].size
    chunks = (images[start : start + step] for start in range(0, len(images), step))
    spectra = np.concatenate(
        [down @ (c.reshape(*c.shape[:2], -1).astype(np.float32) @ across) for c in chunks]
    )
    spectra *= weights
    vectors = _unit(
        np.stack([spectra[..., 0::2], spectra[..., 1::2]], 1).reshape(len(images), 2, -1), least=1
    )
    # What all images share, such as a frame or a centred object, says nothing about any two.
    vectors[:, 0] -= (
        vectors[:, 0].sum(0) / (len(images) + FEWEST_ALIKE) * np.reshape(vectors.any((1, 2)), (-1, 1))
    )
    return _unit(vectors, least=1e-3)


def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    even, odd = np.vecdot(first, second).T
    return even + np.abs(odd)


def similar_pairs(vectors: np.ndarray) -> np.ndarray:
    random = np.random.RandomState(0)  # whose stream NumPy never changes
    bits = vectors[:, 0] @ random.standard_normal((vectors.shape[2], HASH_BITS)).astype(np.float32) > 0
    hashes, found = np.packbits(bits, axis=1).view(np.uint64), [np.empty(0, np.int64)]
    reach = _reach(vectors, vectors[random.permutation(len(vectors))[:REFERENCES]])
    for _ in range(SORTS):
        order = np.lexsort(np.packbits(bits[:, random.permutation(HASH_BITS)[:SORTED_BITS]], axis=1).T)
        in_order = hashes[order]
        for gap in range(1, NEIGHBOURS + 1):
            near = np.flatnonzero(np.bitwise_count(in_order[gap:] ^ in_order[:-gap]).sum(1) <= NEAR_BITS)
            pairs = order[near], order[near + gap]
            alike = 1 - similarity(vectors[pairs[0]], vectors[pairs[1]]) <= np.minimum(
                *(reach[each] for each in pairs)
            )
            found.append((pairs[0] * len(vectors) + pairs[1])[alike])
    return np.stack(np.divmod(np.unique(np.concatenate(found)), len(vectors)), 1)


def _reach(vectors: np.ndarray, references: np.ndarray) -> np.ndarray:
    """How far each image's copies may be. Garments on a plain ground are all much alike, and photographs are not."""
    rank = max(0, len(references) - max(FEWEST_ALIKE + 1, round(KIND * len(references))))
    chunks = np.array_split(vectors, 1 + len(vectors) * len(references) // _CHUNK_VALUES)
    cosines = (c[:, 0] @ references[:, 0].T + np.abs(c[:, 1] @ references[:, 1].T) for c in chunks)
    kind = np.concatenate([np.partition(each, rank)[:, rank].copy() for each in cosines])
    return FURTHEST * np.minimum(1, (1 - kind) / USUAL) ** 3


def _cosines(side: int) -> np.ndarray:
    """The DCT's first rows. Frequencies that so few pixels can't hold are zero."""
    frequencies = np.arange(FREQUENCIES)[:, None]
    waves = np.cos(np.pi * frequencies * (np.arange(side) + 0.5) / side) / side
    return (waves * (frequencies < side)).astype(np.float32)


def _unit(vectors: np.ndarray, least: float) -> np.ndarray:
    """A flat image has no direction, and matches nothing."""
    norms = np.sqrt(np.vecdot(vectors, vectors).sum(1))[:, None, None]
    return np.divide(vectors, norms, out=np.zeros_like(vectors), where=norms > least)
