"""What the search for near-copies finds: python -m benchmarks.copies SOURCE... [--sheet FILE]

Altered copies of some images are added to each source, to see how many are found. The matches among the
originals are true copies or false matches, and the sheet shows a sample of them to be judged by eye.
"""

import argparse
import io
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from archlab import data
from archlab.data import copies
from benchmarks.measuring import header, row

ALTERED, SHOWN, SIDE = 200, 40, 64


def _jpeg(image: Image.Image) -> Image.Image:
    image.save(content := io.BytesIO(), "JPEG", quality=50)
    return Image.open(content)


def _cropped(image: Image.Image) -> Image.Image:
    width, height = image.size
    return image.resize(image.size, box=(0.02 * width, 0.02 * height, 0.98 * width, 0.98 * height))


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "JPEG at 50": _jpeg,
    "half size": lambda image: image.resize((image.width // 2, image.height // 2)).resize(image.size),
    "15% brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.15),
    "mirrored": ImageOps.mirror,
    "4% cropped": _cropped,
    "turned 2°": lambda image: image.rotate(2, Image.Resampling.BILINEAR),
}


def measure(source: str) -> list[np.ndarray]:
    """Prints a row, and returns some of the matched pairs, side by side."""
    name, _, root = source.partition("=")
    dataset = data.prepare(data.DataSpec.parse({"source": name, "root": root or None}).anchored(Path()))
    images, labels, count = np.asarray(dataset.images), dataset.labels, len(dataset.labels)
    random = np.random.default_rng(0)
    chosen = random.choice(count, (len(CHANGES), ALTERED), replace=False)
    altered = [
        np.array(change(Image.fromarray(image.squeeze()))).reshape(image.shape)
        for change, rows in zip(CHANGES.values(), chosen, strict=True)
        for image in images[rows]
    ]
    everything, start = np.concatenate([images, altered]), time.process_time()
    groups = copies.near_copies(everything, np.append(labels, labels[chosen]), np.arange(len(everything)))
    seconds, found = time.process_time() - start, groups[count:].reshape(chosen.shape) == groups[chosen]
    matched = np.flatnonzero(groups[:count] != np.arange(count))
    other_label = np.count_nonzero(labels[matched] != labels[groups[matched]])
    shares = (f"{share:.0%}" for share in found.mean(1))
    row(Path(name).name, f"{count:,}", len(matched), other_label, *shares, f"{seconds:.1f}")
    return [np.vstack(images[[n, groups[n]]]) for n in random.permutation(matched)[:SHOWN]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", help="a folder, or NAME=ROOT")
    parser.add_argument("--sheet", type=Path, help="an image of the matched pairs")
    arguments = parser.parse_args()
    header("data", "images", "matched", "to another class", *CHANGES, "seconds")
    sheet = Image.new("RGB", (SIDE * SHOWN // 2, 5 * SIDE * len(arguments.sources)), "white")
    for place, pairs in enumerate(map(measure, arguments.sources)):
        for number, pair in enumerate(pairs):
            line, column = divmod(number, SHOWN // 2)
            corner = SIDE * column, round(SIDE * (5 * place + 2.3 * line))
            sheet.paste(Image.fromarray(pair.squeeze()).resize((SIDE - 2, 2 * SIDE)), corner)
    if arguments.sheet:
        sheet.save(arguments.sheet)
