import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from archlab.data import DataSpec
from archlab.data.splits import TEST, TRAIN, VAL, Lottery, split
from archlab.errors import InputError

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
class_sizes = st.lists(st.integers(4, 80), min_size=2, max_size=8)
fractions = st.floats(0.05, 0.5)
seeds = st.integers(0, 2**70)


def run(labels, origins=None, groups=None, **settings):
    origins = np.full(len(labels), TRAIN) if origins is None else origins
    groups = np.arange(len(labels)) if groups is None else groups
    spec = DataSpec.parse({"source": "any", **settings})
    keys = (np.arange(len(labels)), groups) if spec.edition > 1 else ()
    return split(spec, Lottery(labels, groups, *keys), origins)


def labelled(sizes):
    return np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))


@quick
@given(class_sizes, fractions, seeds)
def test_validation_is_an_exact_and_proportional_part(sizes, fraction, seed):
    labels = labelled(sizes)
    train, val, _ = run(labels, val_size=fraction, seed=seed)
    assert sorted([*train, *val]) == list(range(len(labels)))
    assert len(val) == max(1, round(fraction * len(labels)))
    shares = np.array(sizes) * len(val) / len(labels)
    assert np.abs(np.bincount(labels[val], minlength=len(sizes)) - shares).max() < 1


@quick
@given(st.lists(st.integers(20, 80), min_size=2, max_size=5), seeds, st.sampled_from([0, 0.2]))
def test_a_test_split_is_set_aside_with_its_copies_where_the_source_has_none(sizes, seed, val_size):
    labels = np.repeat(labelled(sizes), 2)
    groups = np.arange(len(labels)) // 2
    train, val, test = run(labels, groups=groups, test_size=0.2, val_size=val_size, seed=seed)
    assert sorted([*train, *val, *test]) == list(range(len(labels)))
    assert 0 <= round(0.2 * len(labels)) - len(test) <= len(sizes)
    assert not set(groups[test]) & set(groups[[*train, *val]])
    assert test.tolist() == run(labels, groups=groups, test_size=0.2, seed=seed)[2].tolist()


@quick
@given(class_sizes, st.data(), seeds)
def test_train_size_keeps_every_class_and_leaves_validation_alone(sizes, data, seed):
    labels = labelled(sizes)
    whole, val, _ = run(labels, seed=seed)
    count = data.draw(st.integers(len(sizes), len(whole)))
    train, same_val, _ = run(labels, train_size=count, seed=seed)
    assert same_val.tolist() == val.tolist()
    assert len(train) == count
    assert train.tolist() == sorted(set(train) & set(whole))
    assert len(set(labels[train])) == len(sizes)


@quick
@given(class_sizes, st.integers(0, 99), seeds)
def test_copies_never_straddle_even_under_different_labels(sizes, copying, seed):
    labels = labelled([size + 20 for size in sizes])
    groups = np.random.default_rng(copying).integers(0, len(labels), len(labels))
    train, val, _ = run(labels, groups=groups, val_size=0.3, seed=seed)
    assert not set(groups[train]) & set(groups[val])
    assert 0.2 * len(labels) < len(val) <= round(0.3 * len(labels))
    assert len(set(labels[train])) == len(sizes)


def test_a_seed_gives_the_same_split_on_every_machine():
    labels = np.arange(40) % 2
    assert run(labels, edition=1)[1].tolist() == [20, 23, 25, 38]
    assert run(labels)[1].tolist() == [13, 14, 22, 33]
    assert run(labels, seed=1)[1].tolist() != run(labels)[1].tolist()


def test_too_few_images_for_every_class_are_spread_over_them():
    labels = np.repeat(np.arange(1000), 3)
    assert np.bincount(labels[run(labels)[1]] // 250) == pytest.approx([75] * 4, abs=20)


def test_a_rare_class_stays_in_training():
    labels = np.repeat([0, 1], [1, 9])
    assert run(labels, val_size=8)[0][0] == 0


def test_validation_avoids_copies_of_test_images():
    origins, groups = np.repeat([TRAIN, TEST], [40, 30]), np.arange(70) % 40
    assert run(np.arange(70) % 2, origins, groups, val_size=10)[1].tolist() == list(range(30, 40))


@pytest.mark.parametrize(
    ("settings", "sizes"),
    [
        ({}, [60, 20, 20]),
        ({"val_size": 0}, [80, 0, 20]),
        ({"val_size": 0.5, "test_size": 4, "train_size": 0.5}, [30, 10, 4]),
        ({"test_size": 0}, [60, 20, 0]),
    ],
)
def test_the_sources_own_splits_are_kept_apart(settings, sizes):
    origins = np.repeat([TRAIN, VAL, TEST], [60, 20, 20])
    train, val, test = run(np.arange(100) % 2, origins, **settings)
    assert [len(train), len(val), len(test)] == sizes
    assert set(origins[val]) <= {VAL}
    assert set(origins[test]) <= {TEST} and TEST not in origins[train]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train_size": 95}, "train_size: 95 .* use 10 to 90"),
        ({"train_size": 5}, "train_size: 5 .* use 10 to 90"),
        ({"val_size": 1.0}, "val_size: 1.0 .* at most 90"),
        ({"test_size": 10_000}, "test_size: 10000 asks for"),
        ({"val_size": 10, "groups": np.arange(100) % 10}, "val_size: 10 can't be set aside in whole groups"),
    ],
)
def test_an_impossible_size_says_what_is_possible(settings, message):
    with pytest.raises(InputError, match=message):
        run(np.arange(100) % 10, **settings)
