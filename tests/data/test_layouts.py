import json
import shutil

import pyarrow as pa
import pytest
from pyarrow import parquet

import archlab
from archlab import InputError

KINDS = ["elm", "fir", "oak"]


@pytest.fixture
def make(draw, tmp_path):
    """Writes images, and text files from their lines."""

    def make(images, **texts):
        draw(*images)
        for name, lines in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path

    return make


def read(source, **keys):
    """The classes, and the images in each split."""
    report = archlab.audit(source, **keys)
    return report["classes"], {split: sum(counts.values()) for split, counts in report["counts"].items()}


def each(pattern, numbers):
    return [pattern.format(n=n, k=n % 3, kind=KINDS[n % 3]) for n in numbers]


SIX, TWELVE, LAST = range(6), range(12), range(12, 18)
BY_CLASS = each("{kind}/{n}.png", range(18))
LAYOUTS = {
    "flat validation with a table": (
        each("train/{kind}/{n}.png", TWELVE) + each("val/v{n}.png", SIX) + each("test/t{n}.png", SIX),
        {"val_solution.csv": ["ImageId,Class", *each("v{n},{kind}", SIX)]},
        {"train": 12, "val": 6},
    ),
    "a table in each split": (
        each("train/{n}.png", TWELVE) + each("test/{n}.png", SIX),
        {
            "train/metadata.csv": ["file_name,label", *each("{n}.png,{kind}", TWELVE)],
            "test/metadata.jsonl": each('{{"file_name": "{n}.png", "label": "{kind}"}}', SIX),
        },
        {"train": 12, "test": 6},
    ),
    "a competition whose splits reuse ids": (
        each("train_images/{n}.png", TWELVE) + each("test_images/{n}.png", range(18)),
        {
            "labels.csv": ["id,species", *each("{n},{kind}", TWELVE)],
            "test.csv": ["id", *each("{n}", range(18))],
            "sample_submission.csv": ["id,species", *each("{n},elm", range(18))],
        },
        {"train": 12},
    ),
    "ids spread over shards": (
        each("part_1/i{n}.png", TWELVE) + each("part_2/i{n}.png", LAST),
        {"meta.csv": ["image_id,dx", *each("i{n},{kind}", range(18))]},
        {"train": 18},
    ),
    "a server's paths": (
        each("upload/{n}.png", TWELVE),
        {"export.csv": ["id,image,choice,time", *each("{n},/data/upload/{n}.png,{kind},1.{n}", TWELVE)]},
        {"train": 12},
    ),
    "one-hot columns": (
        each("train/{n}.png", TWELVE),
        {
            "train/_classes.csv": [
                "filename, elm, fir, oak",
                *(f"{n}.png, {'1, 0, 0, 1, 0'[-3 * n % 9 :][:7]}" for n in TWELVE),
            ]
        },
        {"train": 12},
    ),
    "lists with numbers for the folders": (
        BY_CLASS,
        {
            "train_list.txt": each("./{kind}/{n}.png {k}", TWELVE),
            "val_list.txt": each("{kind}/{n}.png {k}", LAST),
            "labels.txt": KINDS,
        },
        {"train": 12, "val": 6},
    ),
    "a list of the test images alone": (
        [f"images/{path}" for path in BY_CLASS],
        {"meta/test.txt": each("{kind}/{n}", LAST)},
        {"train": 12, "test": 6},
    ),
    "a column that flags validation": (
        BY_CLASS,
        {
            "all.csv": [
                "path,label,is_valid",
                *each("{kind}/{n}.png,{kind},False", TWELVE),
                *each("{kind}/{n}.png,{kind},True", LAST),
            ]
        },
        {"train": 12, "val": 6},
    ),
    "boxes beside the labels": (
        each("train/{kind}/images/t{n}.png", TWELVE) + each("val/images/v{n}.png", SIX),
        {
            "train/elm/boxes.txt": each("t{n}.png\t0\t{n}\t7\t7", (0, 3, 6, 9)),
            "val/notes.txt": each("v{n}.png\t{kind}\t0\t0\t7\t7", SIX),
        },
        {"train": 12, "val": 6},
    ),
    "masks in each class": (
        each("{kind}/images/{n}.png", TWELVE) + each("{kind}/masks/{n}.png", TWELVE),
        {},
        {"train": 12},
    ),
    "a mask beside each image": (BY_CLASS + each("{kind}/{n}_mask.png", range(18)), {}, {"train": 18}),
    "splits in each class": (
        each("{kind}/train/{n}.png", TWELVE) + each("{kind}/test/{n}.png", SIX),
        {},
        {"train": 12, "test": 6},
    ),
    "wrappers": (
        each("all/seg_train/seg_train/{kind}/{n}.png", TWELVE)
        + each("all/seg_test/seg_test/{kind}/{n}.png", SIX),
        {},
        {"train": 12, "test": 6},
    ),
    "a table in the folder of its split": (
        each("images/{n}.png", range(18)),
        {"train/labels.csv": each("{n}.png,{kind}", TWELVE), "test/labels.csv": each("{n}.png,{kind}", LAST)},
        {"train": 12, "test": 6},
    ),
    "a study among its data": (
        BY_CLASS,
        {
            "runs/s/study.json": ["{}"],
            "runs/s/splits.csv": ["path,label,split", *each("{kind}/{n}.png,{kind},val", range(18))],
        },
        {"train": 18},
    ),
    "credits for each photo": (
        BY_CLASS,
        {"LICENSE.txt": each("{kind}/{n}.png by photographer {k}", range(18))},
        {"train": 18},
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_download_is_read_as_it_comes(make, name):
    images, texts, counts = LAYOUTS[name]
    assert read(make(images, **texts)) == (KINDS, counts)


def test_each_image_gets_its_own_rows_label(make, load):
    images, texts, _ = LAYOUTS["a competition whose splits reuse ids"]
    root = make(images, **texts)
    (root / "train_images/4.png").unlink()  # and is not replaced by the test image of that name
    listing = load(root).listing()
    assert dict(zip(listing["path"], listing["label"], strict=True)) == {
        f"train_images/{n}.png": KINDS[n % 3] for n in TWELVE if n != 4
    }
    assert read(root / "labels.csv") == (KINDS, {"train": 11})


DOUBTS = {
    "folds": (
        each("fold_1/{kind}/{n}.png", TWELVE) + each("fold_2/{kind}/{n}.png", SIX),
        {},
        'splits: {"train": ["*"]}',
        {"splits": {"train": "*"}},
    ),
    "two columns of labels": (
        each("images/{n}.png", range(18)),
        {"a.csv": ["file,site,tree", *(f"{n}.png,s{n % 2},{KINDS[n % 3]}" for n in range(18))]},
        "`label: site` or `label: tree`",
        {"label": "Tree"},
    ),
    "a table against the folders": (
        BY_CLASS,
        {"a.csv": ["file,label", *(f"{path},s{n % 2}" for n, path in enumerate(BY_CLASS))]},
        "`label: folder`",
        {"label": "folder"},
    ),
    "two tables that differ": (
        each("images/{n}.png", range(18)),
        {"a.csv": each("{n}.png,{kind}", range(18)), "b.csv": [f"{n}.png,s{n % 2}" for n in range(18)]},
        "`splits:",
        {"splits": {"train": "a.csv"}},
    ),
    "two folders that fit": (
        each("large/{n}.png", range(18)) + each("small/{n}.png", range(18)),
        {"a.csv": each("{n}.png,{kind}", range(18))},
        "`images: FOLDER`",
        {"images": "large"},
    ),
    "a split that can't be matched": (
        BY_CLASS,
        {"train_test_split.txt": each("x{n} 1", TWELVE)},
        "`label: folder`",
        {"label": "folder"},
    ),
    "labels that can't be read": (
        BY_CLASS,
        {"labels.json": ['{"elm/0.png": 1}']},
        "`label: folder`",
        {"label": "folder"},
    ),
}


@pytest.mark.parametrize("name", DOUBTS)
def test_a_doubt_is_refused_with_the_keys_that_settle_it(make, name):
    images, texts, advice, keys = DOUBTS[name]
    root = make(images, **texts)
    with pytest.raises(InputError) as refusal:
        read(root)
    assert advice in str(refusal.value)
    assert read(root, **keys) == (KINDS, {"train": 18})


def test_folders_and_tables_are_named_as_splits(make):
    root = make(
        each("a/{kind}/{n}.png", TWELVE) + each("b/{n}.png", LAST),
        **{"b.csv": each("b/{n}.png,{kind}", LAST)},
    )
    assert read(root, splits={"train": "a", "test": "b.csv"}) == (KINDS, {"train": 12, "test": 6})
    study = archlab.init(root, root / "study.yaml", splits={"train": "a", "test": "b.csv"})
    assert archlab.plan(study, set={"space": {"family": "wrn", "depth": 10}}).classes == 3


def test_a_zip_and_parquet_files_give_the_pixels_of_their_folder(make, load, tmp_path):
    root = make(each("d/train/{kind}/{n:02}.png", TWELVE) + each("d/test/{kind}/{n}.png", SIX)) / "d"
    (tmp_path / "hub").mkdir()
    about = {"huggingface": json.dumps({"info": {"features": {"label": {"names": KINDS}}}})}
    for split in ("train", "test"):
        files = sorted((root / split).glob("*/*"))
        images = [{"bytes": file.read_bytes(), "path": None} for file in files]
        table = pa.table(
            {"img": images, "label": [KINDS.index(f.parent.name) for f in files]}, metadata=about
        )
        parquet.write_table(table, tmp_path / f"hub/{split}-00000-of-00001.parquet")

    def pictures(data):
        labels, splits = (data.listing()[key] for key in ("label", "split"))
        return sorted(zip(map(bytes, data.images), labels, splits, strict=True))

    zipped = shutil.make_archive(tmp_path / "d", "zip", tmp_path, "d")
    for source in (zipped, tmp_path / "hub", tmp_path / "hub/train-00000-of-00001.parquet"):
        assert pictures(load(source)) == pictures(load(root))
    assert load(zipped).listing()["path"][0] == "d/train/elm/00.png"


@pytest.mark.parametrize("name", ["a.zip", "a.parquet", "a.jsonl"])
def test_a_broken_file_is_named(tmp_path, refusal, name):
    (tmp_path / name).write_bytes(b"PK, cut short")
    assert name in refusal(tmp_path / name)


def test_the_first_edition_reads_folders_alone(make):
    images, texts, _ = LAYOUTS["lists with numbers for the folders"]
    assert read(make(images, **texts), edition=1) == (KINDS, {"train": 18})
