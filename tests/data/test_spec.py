from pathlib import Path

import pytest

from archlab.data import KNOWN, DataSpec, cache_dir, peek
from archlab.errors import InputError


def spec(**settings):
    return DataSpec.parse({"source": "cifar10", **settings})


@pytest.mark.parametrize(
    ("key", "written", "meant"),
    [
        ("source", "CIFAR-10", "cifar10"),
        ("source", "FashionMNIST", "fashion-mnist"),
        ("source", "./mnist", "./mnist"),
        ("train_size", "10k", 10_000),
        ("train_size", 1e4, 10_000),
        ("train_size", 1.0, 1.0),
        ("val_size", 1, 1),
        ("val_size", "20%", 0.2),
        ("val_size", 0.0, 0),
        ("image_size", "32 X 48", "32x48"),
        ("image_size", "32x32", 32),
    ],
)
def test_values_are_read_as_meant_and_survive_json(key, written, meant):
    parsed = spec(**{key: written})
    for version in (parsed, DataSpec.model_validate_json(parsed.model_dump_json())):
        assert repr(getattr(version, key)) == repr(meant)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(("train_size", value) for value in (0, -5, 1.5, True, "lots", "150%", float("nan"))),
        *(("image_size", value) for value in (0, 10**6, "32x", [32, 32], 2.5)),
        ("extra", True),
        ("source", ""),
    ],
)
def test_a_bad_value_names_its_key(key, value):
    with pytest.raises(InputError) as caught:
        spec(**{key: value})
    assert caught.value.where == (key,)


def test_root_is_only_for_known_sets():
    with pytest.raises(InputError, match=r"root: .* whole path in source"):
        spec(source="pets", root="data")


def test_anchoring_moves_paths_and_leaves_names(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert spec(source="../pets").anchored(tmp_path / "studies").source == str(tmp_path / "pets")
    assert spec(root="~/data").anchored(tmp_path) == spec(root=tmp_path / "home/data")
    assert spec().anchored(tmp_path) == spec()
    assert spec(source=Path("digits")).source == str(Path.cwd() / "digits")


def test_flips_are_on_only_where_a_mirror_keeps_the_label():
    flipped = {name for name in (*KNOWN, "pets") if spec(source=name).flips}
    assert flipped == {"cifar10", "cifar100", "fashion-mnist"}
    assert spec(source="pets", flip=True).flips
    assert not spec(flip=False).flips


def test_peeking_at_a_known_set_needs_no_files():
    assert peek(spec(source="cifar100", root="nowhere")) == ((3, 32, 32), 100)
    assert peek(spec(source="mnist", image_size="16x24")) == ((1, 16, 24), 10)
    assert not list(cache_dir().iterdir())
    with pytest.raises(InputError, match=r"cache_size: 16 .* use 32 or more"):
        peek(spec(cache_size=16))
