import numpy as np
import pytest

from archlab.data import DataSpec, audit, peek
from archlab.data.sources import npz

X = np.random.default_rng(0).integers(0, 256, (20, 5, 6, 3), np.uint8)
Y = np.arange(20) % 2


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.setattr(npz, "_CHUNK_BYTES", 500)

    def save(**arrays):
        np.savez_compressed(tmp_path / "set.npz", **arrays)
        return tmp_path / "set.npz"

    return save


@pytest.mark.parametrize(
    "arrays",
    [
        {"x": X, "y": Y},
        {"arr_0": X, "arr_1": Y},
        {"images": X.transpose(0, 3, 1, 2), "labels": Y[:, None]},
        {"X": np.asfortranarray(X), "Y": np.eye(2)[Y]},
        {"data": (X / 255).astype(np.float16), "target": Y.astype(float)},
        {"x": X.astype(">f4"), "y": np.array([b"cat", b"dog"])[Y]},
        {"x": X.astype(np.int64), "y": Y, "class_names": ["cat", "dog"]},
        {"x": X.astype(np.uint16) * 257, "y": Y == 1},
    ],
)
def test_the_usual_forms_give_the_same_pixels(save, load, arrays):
    data = load(save(**arrays))
    assert np.array_equal(data.images, X)
    assert data.labels.tolist() == Y.tolist()
    assert peek(DataSpec(source=save(**arrays))) == ((3, 5, 6), 2)


def test_splits_and_grey_images(save):
    grey = X[..., 0]
    file = save(testX=grey[:4], testY=Y[:4], x_train=grey[3:], y_train=Y[3:], classes=["a", "b"], ids=Y)
    report = audit(file)
    assert report["shape"] == [1, 5, 6]
    assert report["counts"] == {"train": {"a": 8, "b": 9}, "test": {"a": 2, "b": 2}}
    assert report["copies_across_splits"] == [["row 0", "row 20"]]
    assert report["notes"][0] == "Arrays that are not used: ids"


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X[:, :3], "y": Y}, "can't tell the layout of x"),
        ({"x": X.reshape(20, -1), "y": Y}, "can't tell the layout of x"),
        ({"x": X / 127.5 - 1, "y": Y}, "x spans -1 to 1"),
        ({"x": X / 16, "y": Y}, "can't tell the scale"),
        ({"x": X * np.nan, "y": Y}, "can't tell the scale"),
        ({"x_train": X / 255, "y_train": Y, "x_test": X, "y_test": Y}, "x_test spans 0 to 255"),
        ({"x_train": X, "y_train": Y, "x_test": X[:, :4], "y_test": Y}, "differ in shape"),
        ({"x_train": X, "y_train": Y, "x_test": X}, "can't pair images with labels"),
        ({"x": X, "images": X, "y": Y}, "both x and images"),
        ({"x": X, "y": Y[:5]}, "one label for each of 20"),
        ({"x": X, "y": Y / 2}, "y[1] is 0.5"),
        ({"x": X, "y": Y * 0}, "needs 2 to 100,000 classes and has 1"),
        ({"x": X, "y": Y + 1, "classes": ["a", "b"]}, "y[1] is 2, but 2 classes are named"),
        ({"x": X, "y": Y.astype(object)}, "Python objects"),
        ({"x": X.astype(object), "y": Y}, "x holds object values"),
    ],
)
def test_a_doubtful_file_is_refused(save, refusal, arrays, message):
    assert message in refusal(save(**arrays))


def test_a_truncated_file_is_refused(save, refusal):
    file = save(x=X, y=Y)
    file.write_bytes(file.read_bytes()[:-100])
    assert "is not a whole .npz" in refusal(file)
