import pytest

from archlab.data import DataSpec, audit, peek


def test_clutter_is_counted_and_an_empty_class_is_named(pets, draw, load):
    draw("pets/.ipynb_checkpoints/a.png", "pets/__MACOSX/cat/a.png", "pets/cat/._a.jpg", "pets/cover.png")
    (pets / "dog/Thumbs.db").touch()
    (pets / "fox").mkdir()
    (pets / "dog/loop").symlink_to(pets)
    report = audit(pets)
    assert report["counts"] == {"train": {"cat": 10, "dog": 10}}
    assert len(report["skipped"]) == 6
    notes = "\n".join(load(pets).notes)
    assert "clutter (3)" in notes
    assert "Empty classes, left out (1): fox" in notes


def test_unreadable_files_are_listed_and_labels_stay_in_step(pets, draw, load):
    whole = load(pets)
    draw("pets/cat/00.png")
    (pets / "cat/00.png").write_bytes((pets / "cat/00.png").read_bytes()[:-60])
    (pets / "cat/page.jpg").write_text("<html>")
    (pets / "dog/gone.jpg").symlink_to(pets / "nowhere")
    for data in (load(pets), load(pets)):
        assert data.fingerprint == whole.fingerprint
        assert all(name in data.notes[0] for name in ("00.png", "truncated", "page.jpg", "gone.jpg"))
    assert audit(pets)["skipped"][1] == {
        "path": str(pets / "cat/page.jpg"),
        "reason": "not an image in a supported format",
    }


@pytest.mark.parametrize(
    "splits",
    [("train", "val", "test"), ("Training", "VALIDATION", "Testing"), ("seg_train", "valid", "test_set")],
)
def test_one_class_map_serves_every_split(draw, load, splits):
    train, val, test = splits
    root = draw(*(f"{train}/{label}/0.png" for label in "abc"), f"{val}/c/0.png", f"{test}/b/deep/0.JPG")
    data = load(root)
    assert peek(DataSpec(source=root)) == (data.shape, 3)
    assert [data.labels[rows].tolist() for rows in (data.train, data.val, data.test)] == [[0, 1, 2], [2], [1]]
    assert "Classes with no image in the val split (2): a, b" in data.notes
    assert "validation images join the training data" in load(root, val_size=0).notes[0]


@pytest.mark.parametrize(
    ("files", "counts"),
    [
        (["car/0.png", "train/0.png"], {"car": 1, "train": 1}),
        (["valid/0.png", "invalid/0.png"], {"invalid": 1, "valid": 1}),
        (["10/0.png", "9/0.png"], {"9": 1, "10": 1}),
        (["train/a/0.png", "train/b/0.png", "test/unlabelled.png"], {"a": 1, "b": 1}),
        (["train/a/0.png", "train/b/0.png"], {"a": 1, "b": 1}),
    ],
)
def test_classes_are_told_from_splits(draw, files, counts):
    report = audit(draw(*files))
    assert report["counts"] == {"train": counts}
    assert report["classes"] == list(counts)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["0.png", "1.png"], "no images in class folders"),
        (["train/0.png", "test/0.png"], "list them in a CSV"),
        (["pets/0.png", "pets/1.png"], "only one class, 'pets'"),
        (["images/0.png", "thumbnails/0.png"], "don't look like classes"),
        (["photos/0.png", "masks/0.png"], "don't look like classes"),
        (["part_1/0.png", "part_2/0.png"], "don't look like classes"),
        (["train/steam/0.png", "car/red/0.png"], "could be a split or a class"),
        (["val/a/0.png", "test/b/0.png"], "no train folder"),
        (["train/a/0.png", "val/a/0.png", "valid/b/0.png"], "look like the val split"),
        (["train/a/0.png", "train/b/0.png", "val/c/0.png"], "no class of the val split (c)"),
    ],
)
def test_a_doubtful_layout_is_refused(draw, refusal, files, message):
    assert message in refusal(draw(*files))
