import shutil

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image, ImageEnhance, ImageOps
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from archlab.data import copies


def photo(seed):
    coarse = np.random.default_rng(seed).integers(20, 220, (9, 9, 3), np.uint8)
    return Image.fromarray(coarse).resize((48, 48), Image.Resampling.BICUBIC)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def sides(data, key):
    """The splits that each key's images are in."""
    found, listing = {}, data.listing()
    for path, split in zip(listing["path"], listing["split"], strict=True):
        found.setdefault(key(path), set()).add(str(split))
    return found


def test_altered_copies_stay_on_one_side_and_other_images_are_free(tmp_path, load):
    for n in range(60):
        image = photo(n)
        altered = image.resize((30, 30)), ImageEnhance.Brightness(image).enhance(1.1), ImageOps.mirror(image)
        for copy, each in enumerate(altered):
            save(each, tmp_path / f"{n % 2}/{n}_{copy}.jpg", quality=60)
    data = load(tmp_path, val_size=36, test_size=36, image_size=24)
    assert {len(splits) for splits in sides(data, lambda path: path.partition("_")[0]).values()} == {1}
    assert [len(data.train), len(data.val), len(data.test)] == [108, 36, 36]


def test_parts_that_all_look_alike_are_not_copies(tmp_path, load):
    noise = np.random.default_rng(0).integers(0, 6, (80, 48, 48, 3), np.uint8)
    for n in range(80):
        save(
            Image.fromarray(np.array(photo(n % 2)) + noise[n]),
            tmp_path / f"{'train' if n < 60 else 'test'}/{n % 2}/{n}.png",
        )
    data = load(tmp_path)
    assert [len(data.train), len(data.val), len(data.test)] == [54, 6, 20]


def test_copies_of_held_out_images_are_dropped_and_counted(tmp_path, load):
    for split, numbers in {"train": range(30), "val": range(26, 36), "test": range(34, 44)}.items():
        for n in numbers:
            save(photo(n), tmp_path / f"{split}/{n % 2}/{n}.png")
    save(photo(40), tmp_path / "train/1/relabelled.jpg")
    shutil.copy(tmp_path / "train/0/0.png", tmp_path / "train/1/0.png")
    data = load(tmp_path)
    assert [len(data.train), len(data.val), len(data.test)] == [25, 8, 10]
    assert [note.partition(", such")[0] for note in data.notes] == [
        "Images dropped from training, with copies in validation or test (5)",
        "Images dropped from validation, with copies in the test split (2)",
        "Images dropped from training, with copies under other labels (2)",
    ]
    assert len(load(tmp_path, edition=1).train) == 32


@pytest.mark.parametrize(
    ("name", "settings"),
    [("{p}_jpg.rf.{n}.png", {}), ("{n}-p{p}.png", {"group": r"p(\d+)"}), ("{n}.png", {"group": "Patient"})],
)
def test_a_group_stays_in_one_split(draw, load, name, settings):
    patients = {f"{n // 10 % 2}/{name.format(n=n, p=n // 10)}": n // 10 for n in range(80)}
    root = draw(*patients)
    (root / "a.csv").write_text(
        "path,label,patient\n" + "\n".join(f"{f},{f[0]},{p}" for f, p in patients.items())
    )
    data = load(root, **settings)
    assert {len(splits) for splits in sides(data, patients.get).values()} == {1}
    assert np.bincount(data.labels[data.val]).tolist() == [10, 10]


def test_a_group_that_is_no_column_and_fits_no_name_is_refused(pets, refusal):
    assert "group: 'patient' is no column, and as a pattern it doesn't match 0.png" in refusal(
        pets, group="patient"
    )


@pytest.mark.parametrize("amount", [100, 0.2])
def test_images_keep_their_split_as_the_set_grows(tmp_path, load, amount):
    images = np.random.default_rng(0).integers(0, 256, (525, 8, 8), np.uint8)
    tests = []
    for rows in (np.arange(500), np.random.default_rng(1).permutation(525)):
        np.savez(tmp_path / "a.npz", x=images[rows], y=rows % 5)
        tests.append(set(rows[load(tmp_path / "a.npz", test_size=amount).test].tolist()))
    assert len({row for row in tests[1] - tests[0] if row < 500}) <= (0 if amount == 100 else 4)


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1, max_size=40))
def test_pairs_are_joined_into_their_components(pairs):
    _, components = connected_components(coo_array(([1] * len(pairs), np.transpose(pairs)), (30, 30)))
    assert copies.joined(30, np.array(pairs)).tolist() == copies.firsts(components).tolist()
