import numpy as np
import pytest

import archlab
from archlab import InputError, data
from archlab.config import catalog, yamlfile
from archlab.studies.definition import study_file as reading
from archlab.studies.definition.study import resolve
from tests.helpers import search

STUDY = """\
name: width-or-depth
data: {source: cifar10}
trainer: {recipe: fast, epochs: 30, lr: 1e-3}
space:
  - family: wrn
    depth: [16, 22, 28, 40]
    k: {min: 1, max: 10, step: 1}
    l: [1, 2, 3, 4]
    block: [B(3,3), B(1,3,1), b(3, 1)]
    dropout: [none, between]
    dropout_rate: {min: 0.1, max: 0.5}
  - {family: resnext, depth: 29, cardinality: [2, 4, 8], group_width: [4, 16, 64]}
  - {family: densenet, depth: [40, 100], growth_rate: [12, 24]}
search: {trials: 200, max_params: 10M, seed: 0}
small: {search.trials: 3, trainer.epochs: 2}
"""


@pytest.fixture
def load(tmp_path):
    def load(old="", new="", overrides=(), small=False):
        (tmp_path / "study.yaml").write_text(STUDY.replace(old, new))
        return resolve(reading.read(tmp_path / "study.yaml", overrides, small))

    return load


def test_the_file_is_read_as_meant(load):
    study = load()
    assert study.resolved.trainer.lr == 0.001
    assert study.space.entries[0].domains["block"].values == ("B(3,3)", "B(1,3,1)", "B(3,1)")
    assert {load("10M", cap).spec.search.max_params for cap in ("1.5e6", "1.5M", "1500k", "1_500_000")} == {
        1_500_000
    }


def test_set_and_small(load):
    study = load(
        overrides=["search.trials=7", "space[1].trainer.lr=[0.1, 0.2]", "space.2.depth=40"], small=True
    )
    assert (study.spec.name, study.spec.search.trials, study.resolved.trainer.epochs) == (
        "width-or-depth-small",
        7,
        2,
    )
    assert study.space.entries[1].domains["trainer.lr"].values == (0.1, 0.2)
    assert study.space.entries[2].domains["depth"].values == (40,)
    assert load(overrides={"search.max_params": None}).spec.search.max_params is None


def test_set_reaches_into_a_ready_made_space():
    assert resolve(reading.read("quickstart", ["space.0.depth=22"])).space.entries[0].domains[
        "depth"
    ].values == (22,)


def test_default_recipes():
    assert archlab.plan({"data": "digits", "space": "tiny"}).recipe == "fast"
    assert (
        archlab.plan({"data": "digits", "ablation": {"baseline": {"family": "wrn"}, "vary": {"k": 3}}}).recipe
        == "sgd"
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "[16, 22, 28, 40]",
            "[16, 20]",
            r"study.yaml:6: space\[0\].depth: .*20 can't be built; use 16 or 22",
        ),
        ("trials:", "trails:", "study.yaml:14: search.trails: .*did you mean 'trials'"),
        ("search:", "serach:", "study.yaml:14: serach: .*did you mean 'search'"),
        ("epochs: 30", "epocs: 30", "study.yaml:3: trainer.epocs: .*did you mean 'epochs'"),
        ("epochs: 30", "epochs: [10, 30]", "study.yaml:3: trainer.epochs: .*put it in the space"),
        ("recipe: fast", "recipe: fsat", "study.yaml:3: trainer.recipe: .*did you mean 'fast'"),
        ("resnext", "resnxt", r"study.yaml:12: space\[1\].family: .*did you mean 'resnext'"),
        ("family: resnext, ", "", r"study.yaml:12: space\[1\].family: this key is required"),
        ("cifar10", "cifra10", "study.yaml:2: data.source: .*cifar10"),
        ("10M", "lots", "study.yaml:14: search.max_params: 'lots'"),
        ("seed: 0", "objectives: [error, flops]", "study.yaml:14: search.objectives: 'flops'"),
        ("cifar10", "cifar10, val_size: 0", "study.yaml:2: data.val_size: .*needs validation data"),
        ("    l: [1, 2, 3, 4]", "    k: 2", r"study.yaml:8: space\[0\].k: this key repeats .*:7"),
        (STUDY, "- a list", "study.yaml:1: a study is a mapping"),
        (STUDY, "data: digits", "study.yaml:1: a study needs a `space`"),
    ],
)
def test_errors_name_the_file_the_line_the_value_and_the_fix(load, old, new, message):
    with pytest.raises(InputError, match=message):
        load(old, new)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("search.trails=3", "--set search.trails: .*did you mean 'trials'"),
        ("search.trials", "KEY=VALUE"),
        ("space.9.k=1", "index below 3"),
        ("name.x=1", "has no keys"),
    ],
)
def test_bad_overrides(load, override, message):
    with pytest.raises(InputError, match=message):
        load(overrides=[override])


def test_an_error_in_the_users_recipe_names_that_file(load, tmp_path):
    (tmp_path / "mine.yaml").write_text("epochs: 3\nlr: -1\n")
    with pytest.raises(InputError, match=r"mine.yaml:2: lr: -1 is not valid"):
        load("recipe: fast", "recipe: mine.yaml")


@pytest.mark.parametrize("name", catalog.ready_made("studies"))
def test_every_ready_made_study_plans_at_both_sizes(name):
    assert archlab.plan(name).trials >= 2
    assert name == "quickstart" or archlab.plan(name, small=True).trials >= 2


@pytest.mark.parametrize("name", catalog.ready_made("search_space"))
def test_every_ready_made_space_plans(name):
    plan = archlab.plan({"data": "cifar10", "space": name})
    assert len(plan.candidates) > 10
    assert not plan.notes


@pytest.mark.parametrize("ablation", [False, True])
def test_init_writes_a_study_that_plans(tmp_path, ablation):
    file = archlab.init("digits", tmp_path / "mine.yaml", ablation=ablation)
    assert "flip: false" in file.read_text()
    assert archlab.plan(file).kind == ("ablation" if ablation else "search")
    with pytest.raises(InputError, match="already exists"):
        archlab.init("digits", file)


@pytest.mark.parametrize(
    ("images", "each", "batch"), [(10, 2, 16), (600, 120, 16), (2000, 400, 64), (40_000, 5000, 128)]
)
def test_init_fits_the_splits_and_the_batch_to_the_data(tmp_path, images, each, batch):
    pixels = np.random.default_rng(0).integers(0, 256, (images, 4, 4), dtype=np.uint8)
    np.savez(tmp_path / "it's mine.npz", x=pixels, y=np.arange(images) % 2)
    study = yamlfile.read(
        archlab.init(tmp_path / "it's mine.npz", tmp_path / "study.yaml", ablation=True)
    ).data
    dataset = data.prepare(data.DataSpec.parse(study["data"]))
    assert (len(dataset.val), len(dataset.test), study["trainer"]["batch_size"]) == (each, each, batch)


def test_plan_counts_what_an_earlier_run_left_and_says_what_run_would_refuse(simulated, runs):
    simulated.run(search(trials=3), dir=runs)
    assert archlab.plan(search(trials=5), dir=runs).ended == 3
    changed = archlab.plan(search(), dir=runs, set={"trainer.epochs": 9})
    assert changed.ended == 0
    assert "would not go on" in changed.notes[-1] and "trainer.epochs" in changed.notes[-1]


def test_a_key_outside_its_section_is_pointed_to_it():
    with pytest.raises(InputError, match=r"did you mean data\.image_size"):
        archlab.plan("quickstart", set=["image_size=16"])
