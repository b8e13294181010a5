import dataclasses
import json
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from archlab.data import DataSpec, audit, cache_dir, load_image, peek, prepare, store


def test_the_cache_holds_what_load_image_gives(draw, load):
    files = [f"{label}/{n:02}.jpg" for label in "ab" for n in range(20)]
    root = draw(*files, size=(150, 200))
    data = load(root, image_size="96x128", cache_size=120)
    assert data.shape == (3, 96, 128)
    assert np.array_equal(data.images, [load_image(root / file, (3, 120, 160)) for file in files])
    assert data.labels.tolist() == [0] * 20 + [1] * 20
    assert not data.images.flags.writeable


def test_statistics_come_from_the_training_part_alone(pets, load):
    data = load(pets, train_size=6, val_size=0.5)
    pixels = data.images[data.train] / 255
    assert data.mean == pytest.approx(pixels.mean(axis=(0, 1, 2)).tolist(), rel=1e-12)
    assert data.std == pytest.approx(pixels.std(axis=(0, 1, 2)).tolist(), rel=1e-12)


def test_a_constant_channel_can_be_divided_by(tmp_path, load):
    images = np.full((20, 4, 4, 3), 7, np.uint8)
    images[:, 0, 0, 0] = range(20)
    np.savez(tmp_path / "a.npz", x=images, y=np.arange(20) % 2)
    assert load(tmp_path / "a.npz").std[1:] == (1, 1)


@pytest.mark.parametrize(
    ("first", "rest", "size", "noted"),
    [
        ((20, 30), (20, 30), (20, 30), False),
        ((150, 300), (150, 300), (64, 128), True),
        ((9, 9), (40, 50), (40, 40), True),
        ((9, 9), (90, 120), (64, 64), True),
    ],
)
def test_the_default_size_is_native_or_stated(draw, load, first, rest, size, noted):
    draw("a/0.png", size=first)
    root = draw("a/1.png", "b/0.png", "b/1.png", size=rest)
    assert peek(DataSpec(source=root)) == ((3, *size), 2)
    data = load(root)
    assert data.images.shape[1:] == (*size, 3)
    assert any("set image_size" in note for note in data.notes) == noted


def test_one_colour_image_makes_a_grey_set_colour(draw, load):
    root = draw("a/0.png", "a/1.png", "b/0.png", channels=())
    assert load(root).shape == (1, 8, 8)
    assert load(draw("b/1.png")).shape == (3, 8, 8)


def test_a_copy_of_the_folder_serves_another_node(pets, load, tmp_path):
    data = load(pets)
    pixels, pickled = np.array(data.images), pickle.dumps(data)
    assert len(pickled) < pixels.nbytes
    assert data.folder.parent == cache_dir()
    shutil.move(data.folder, tmp_path / "node")
    moved = dataclasses.replace(pickle.loads(pickled), folder=tmp_path / "node")
    assert np.array_equal(moved.images, pixels)
    assert moved.labels.dtype == moved.train.dtype == moved.test.dtype == np.int64


def test_the_fingerprint_follows_content_and_split_but_not_place(pets, load, tmp_path):
    data = load(pets)
    moved = load(shutil.copytree(pets, tmp_path / "elsewhere", copy_function=shutil.copyfile))
    assert (moved.fingerprint, moved.folder) == (data.fingerprint, data.folder)
    others = [load(pets, seed=1), load(pets, train_size=8), load(pets, image_size=4, cache_size=8)]
    assert {other.folder for other in others} == {data.folder}
    (pets / "dog").rename(pets / "wolf")
    assert len({each.fingerprint for each in (data, *others, load(pets))}) == 5


def test_image_size_leaves_the_split_alone(pets, load):
    assert load(pets, image_size=4).val.tolist() == load(pets).val.tolist()


def test_an_edit_shows_even_with_the_same_size_and_mtime(draw, load):
    file = draw("a/0.bmp", "a/1.bmp", "b/0.bmp") / "a/0.bmp"
    before, stat = load(file.parents[1]), file.stat()
    draw("a/0.bmp")
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = load(file.parents[1])
    assert file.stat().st_size == stat.st_size
    assert np.array_equal(after.images[0], load_image(file, (3, 8, 8)))
    assert not np.array_equal(after.images[0], before.images[0])


def test_callers_at_once_decode_once(pets):
    messages = []
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: prepare(DataSpec(source=pets), messages.append), range(3)))
    assert len({data.fingerprint for data in results}) == 1
    assert messages == ["Reading the headers of 20 images", "Caching 20 images at 8x8"]


def test_a_warm_start_imports_nothing_heavy(load):
    code = (
        "import sys; from archlab.data import *; print(prepare(DataSpec(source='digits')).fingerprint,"
        "*{'torch', 'torchvision', 'sklearn', 'scipy', 'pandas'} & set(sys.modules))"
    )
    fingerprint = load("digits").fingerprint
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split() == [
        fingerprint
    ]


@pytest.mark.parametrize("damage", [shutil.rmtree, lambda folder: os.truncate(folder / "images.npy", 500)])
def test_a_damaged_cache_is_rebuilt(pets, load, damage):
    pixels = np.array(load(pets).images)
    damage(load(pets).folder)
    assert np.array_equal(load(pets).images, pixels)


def test_an_interrupted_decoding_leaves_no_pixels(pets, load, monkeypatch):
    def interrupt(picture, **_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "load_image", interrupt)
        load(pets)
    assert not list(cache_dir().rglob("*.npy"))
    assert len(load(pets).images) == 20


def test_a_full_disk_or_an_unusable_cache_is_explained(pets, refusal, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**8))
    assert "image_size: 20 images of 4096x4096 need 1.0 GB" in refusal(pets, image_size=4096)
    monkeypatch.setenv("ARCHLAB_CACHE", str(pets / "cat/0.png"))
    assert "set ARCHLAB_CACHE" in refusal(pets)


def test_the_cache_folder_follows_the_environment(monkeypatch, tmp_path):
    monkeypatch.delenv("ARCHLAB_CACHE")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    assert cache_dir() == tmp_path / ".cache/archlab"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert cache_dir() == tmp_path / "archlab"


def test_an_audit_finds_copies_by_their_pixels(draw, load):
    root = draw(
        *(f"{split}/{label}/{n}.png" for split in ("train", "test") for label in "ab" for n in (0, 1))
    )
    shutil.copy(root / "train/a/0.png", root / "train/b/2.png")
    (root / "test/b/2.png").write_bytes((root / "train/b/1.png").read_bytes() + b"trailing bytes")
    report = json.loads(json.dumps(audit(root)))
    assert report["counts"] == {"train": {"a": 2, "b": 3}, "test": {"a": 2, "b": 3}}
    assert report["copies"] == 2
    assert report["copies_across_splits"] == [[f"{root}/train/b/1.png", f"{root}/test/b/2.png"]]
    assert report["conflicting_labels"] == [[f"{root}/train/a/0.png", f"{root}/train/b/2.png"]]
    assert len(report["notes"]) == 2
    assert load(root, val_size=0).notes == tuple(report["notes"])


def test_a_missing_source_suggests_a_name(refusal, pets):
    assert "did you mean 'digits'?" in refusal("digit")
    assert "not a folder of images" in refusal(pets / "cat/0.png")
