import gzip
import pickle
import shutil
import struct
import tarfile
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pytest
from scipy.io import savemat

from archlab.data import DataSpec, cache_dir, peek

X = np.random.default_rng(0).integers(0, 256, (120, 32, 32, 3), np.uint8)
Y = np.arange(120) % 10
GREY = X[:, :28, :28, :1]


def write_idx(folder, labels=Y):
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in (("train", slice(100)), ("t10k", slice(100, None))):
        for kind, array in (("images-idx3", GREY[rows, ..., 0]), ("labels-idx1", labels[rows])):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            data = gzip.compress(header + array.astype(np.uint8).tobytes())
            (folder / f"{split}-{kind}-ubyte.gz").write_bytes(data)
    return folder


def write_pickles(folder, contents):
    folder.mkdir(parents=True)
    for name, content in contents.items():
        old = pickle.dumps(content, protocol=2).replace(b"numpy._core", b"numpy.core")
        (folder / name).write_bytes(old)
    return folder


def batch(rows, **labels):
    planes = X[rows].transpose(0, 3, 1, 2).reshape(-1, 3072)
    return {"data": planes, **{key: values[rows].tolist() for key, values in labels.items()}}


def write_cifar10(root):
    names = [*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]
    batches = {name: batch(slice(20 * n, 20 * n + 20), labels=Y) for n, name in enumerate(names)}
    meta = {"batches.meta": {"label_names": list("jihgfedcba")}}
    return write_pickles(root / "cifar-10-batches-py", batches | meta)


def write_svhn(root):
    for split, rows in (("train", slice(60)), ("extra", slice(60, 100)), ("test", slice(100, None))):
        labels = np.where(Y == 0, 10, Y)[rows, None]
        savemat(root / f"{split}_32x32.mat", {"X": X[rows].transpose(1, 2, 3, 0), "y": labels})
    return root


def pack(folder, file):
    with tarfile.open(file, "w:gz") as archive:
        archive.add(folder, folder.name)
    shutil.rmtree(folder)
    return file


def assert_holds(data, images):
    assert np.array_equal(data.images, images)
    assert data.labels.tolist() == Y.tolist()
    assert data.test.tolist() == list(range(100, 120))


@pytest.mark.parametrize("place", ["batches", "their parent", "tarball", "its parent"])
def test_cifar10_is_read_where_it_lies(tmp_path, load, place):
    root = write_cifar10(tmp_path)
    if place in ("tarball", "its parent"):
        root = pack(root, tmp_path / "cifar-10-python.tar.gz")
    files = set(tmp_path.rglob("*"))
    data = load("cifar10", root=root.parent if "parent" in place else root)
    assert_holds(data, X)
    assert data.classes == tuple("jihgfedcba")
    assert data.notes == ("These files hold 120 images; the published cifar10 has 60,000",)
    assert set(tmp_path.rglob("*")) == files


def test_cifar100_uses_the_fine_labels(tmp_path, load):
    splits = {"train": slice(100), "test": slice(100, None)}
    contents = {name: batch(rows, fine_labels=Y, coarse_labels=Y // 5) for name, rows in splits.items()}
    meta = {"meta": {"fine_label_names": [f"c{n}" for n in range(100)]}}
    write_pickles(tmp_path / "cifar-100-python", contents | meta)
    data = load("cifar100", root=tmp_path)
    assert_holds(data, X)
    assert peek(DataSpec(source="cifar100")) == (data.shape, len(data.classes))


def test_a_batch_cannot_run_code(tmp_path, refusal):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    (write_cifar10(tmp_path) / "test_batch").write_bytes(pickle.dumps(Touch()))
    assert "which a CIFAR batch never does" in refusal("cifar10", root=tmp_path)
    assert not (tmp_path / "touched").exists()


def test_svhn_maps_ten_to_zero_and_adds_extra_on_request(tmp_path, load):
    assert_holds(load("svhn", root=write_svhn(tmp_path), extra=True), X)
    assert len(load("svhn", root=tmp_path, val_size=0).train) == 60


@pytest.mark.parametrize(("name", "folder"), [("mnist", "MNIST/raw"), ("fashion-mnist", "")])
def test_idx_files_are_read_packed_or_not(tmp_path, load, name, folder):
    raw = write_idx(tmp_path / folder)
    assert_holds(load(name, root=tmp_path), GREY)
    for file in list(raw.iterdir()):
        file.with_suffix("").write_bytes(gzip.decompress(file.read_bytes()))
        file.unlink()
    assert_holds(load(name, root=tmp_path), GREY)


def test_a_wrong_root_is_explained(tmp_path, refusal):
    assert "put cifar-10-python.tar.gz" in refusal("cifar10", root=tmp_path)
    write_idx(tmp_path, labels=np.tile([9, 0, 0, 3, 0, 2, 7, 2, 5, 5], 12))
    assert "these are the files of fashion-mnist" in refusal("mnist", root=tmp_path)
    file = tmp_path / "t10k-images-idx3-ubyte.gz"
    file.write_bytes(file.read_bytes()[:-100])
    assert refusal("fashion-mnist", root=tmp_path).startswith("root: can't read fashion-mnist")


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Make torchvision fetch from the test's folder. Returns the names that it asked for."""
    from torchvision.datasets import utils

    asked = []

    def fetch(url, destination):
        asked.append(Path(url).name)
        if not (tmp_path / asked[-1]).exists():
            Path(destination).write_bytes(b"half a file")
            raise URLError("no route")
        shutil.copy(tmp_path / asked[-1], destination)

    monkeypatch.setattr(utils, "_get_redirect_url", lambda url, max_hops: url)
    monkeypatch.setattr(utils, "_urlretrieve", fetch)
    return asked


@pytest.mark.parametrize(
    ("name", "write", "files", "images"),
    [
        ("mnist", write_idx, 4, GREY),
        ("fashion-mnist", write_idx, 4, GREY),
        ("svhn", write_svhn, 3, X),
        ("cifar10", lambda root: pack(write_cifar10(root), root / "cifar-10-python.tar.gz"), 1, X),
    ],
)
def test_a_set_is_downloaded_once(tmp_path, load, mirror, monkeypatch, name, write, files, images):
    write(tmp_path)
    monkeypatch.setattr("torchvision.datasets.utils.check_md5", lambda *args: True)
    assert_holds(load(name, extra=name == "svhn"), images)
    assert load(name, image_size=8).shape[1:] == (8, 8)
    assert len(mirror) == files


def test_a_download_with_the_wrong_checksum_is_not_kept(tmp_path, refusal, mirror):
    pack(write_cifar10(tmp_path), tmp_path / "cifar-10-python.tar.gz")
    assert "can't download cifar10" in refusal("cifar10")
    assert not list(cache_dir().rglob("cifar-10*"))


def test_doing_what_a_failed_download_says_works(refusal, load, mirror):
    folder, message = cache_dir() / "downloads/mnist", refusal("mnist")
    assert "no route" in message
    assert f" in {folder}," in message
    assert all(file.name in message for file in write_idx(folder).iterdir())
    assert_holds(load("mnist"), GREY)


def test_digits_have_a_test_split_that_no_seed_moves(load):
    data, reseeded = load("digits"), load("digits", seed=1)
    assert peek(DataSpec(source="digits")) == (data.shape, len(data.classes))
    assert [len(data.train), len(data.val), len(data.test)] == [1294, 144, 359]
    assert (data.images.min(), data.images.max(), data.flip, data.notes) == (0, 255, False, ())
    assert set(np.bincount(data.labels[data.test])) <= {35, 36, 37}
    assert data.test.tolist() == reseeded.test.tolist()
    assert data.val.tolist() != reseeded.val.tolist()
