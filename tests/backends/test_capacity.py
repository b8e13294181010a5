from collections import Counter

import pytest
import ray
from hypothesis import given, strategies as st

import archlab
from archlab import InputError, data
from archlab.backends.ray import worker
from archlab.backends.ray.connection import connected
from archlab.backends.ray.executor import nodes
from archlab.studies.definition import study_file as reading
from archlab.studies.definition.spec import ResourceSpec
from archlab.studies.definition.study import resolve
from archlab.studies.execution import packing, resources
from archlab.studies.execution.resources import Slot, choose_slot, spread
from archlab.trainers.devices import Device
from tests.helpers import search

GB = 2**30
LAPTOP = {"CPU": 8, "memory": 12 * GB}
SERVER = {"CPU": 32, "GPU": 4, "memory": 200 * GB}


def choose(nodes, trials=100, can_grow=False, **spec):
    return choose_slot(ResourceSpec(**spec), nodes, trials, can_grow)


def test_defaults_fit_the_machine():
    assert choose([LAPTOP]) == Slot(1, 0)
    assert choose([LAPTOP], trials=2) == Slot(4, 0)
    assert choose([LAPTOP, SERVER]) == Slot(1, 1)
    assert Slot(1, 1).count([LAPTOP, SERVER]) == 4
    assert Slot(1, 0).count([LAPTOP | {"memory": 3 * GB}]) == 3


def test_shares_of_a_gpu():
    assert [Slot(1, share).count([SERVER]) for share in (0.5, 0.4, 0.25, 0.1)] == [8, 8, 16, 32]
    assert Slot(1, 0.4).max_share([SERVER]) == 3
    assert [Slot(1, 0.4).bundle(share)["GPU"] for share in (1, 2, 3)] == [0.4, 0.8, 1]


def test_a_request_that_no_node_meets_is_refused_unless_the_cluster_can_grow():
    with pytest.raises(InputError, match=r"no node has a GPU.*wait_for_nodes"):
        choose([LAPTOP], can_grow=True, gpus_per_trial=1)
    with pytest.raises(InputError, match="this machine has no GPU"):
        choose([LAPTOP], gpus_per_trial=1, wait_for_nodes=True)
    with pytest.raises(InputError, match="the most on one usable node is 32"):
        choose([SERVER, {"CPU": 64}], cpus_per_trial=40)
    assert choose([LAPTOP], can_grow=True, gpus_per_trial=1, wait_for_nodes=True) == Slot(1, 1)


def requests(least, nodes, trials):
    """The GPU share of each trial that runs at once."""
    slot, whole = spread(least, nodes, trials)
    return [
        slot.bundle(slot.per_card if n < whole else 1)["GPU"] for n in range(min(trials, slot.count(nodes)))
    ]


@given(st.integers(1, 8), st.integers(1, 5), st.sampled_from([1, 0.5, 0.4, 1 / 3, 0.25]), st.integers(1, 40))
def test_shares_never_leave_a_card_idle(cards, cores_per_card, least, trials):
    shares = requests(Slot(1, least), [{"GPU": cards, "CPU": cards * cores_per_card}], trials)
    assert min(cards, trials) - 1 < sum(shares) - 1e-6 <= cards
    assert min(shares) >= least
    assert len(shares) == min(trials, cards * min(cores_per_card, int(1 / least + 1e-6)))


def test_ray_places_those_shares_on_every_card(monkeypatch):
    monkeypatch.setattr(
        ray, "init", lambda real=ray.init, **options: real(**options | {"num_cpus": 16, "num_gpus": 4})
    )
    monkeypatch.setattr(resources, "WORKER_BYTES", 1)
    card = ray.remote(num_cpus=0)(type("Card", (), {"number": lambda _: ray.get_gpu_ids()[0]}))
    with connected(None):
        actors = [card.options(num_gpus=share).remote() for share in requests(Slot(1, 0.25), nodes(), 5)]
        cards = Counter(ray.get([actor.number.remote() for actor in actors], timeout=120))
    assert sorted(cards.values()) == [1, 1, 1, 2]


def test_shares_follow_memory_and_not_macs():
    def share(gigabytes, **knobs):
        study = resolve(reading.read(search(space=knobs, trainer={"batch_size": 1024}, data="digits")))
        cards = [Device("card", ("fp32",), int(gigabytes * GB))]
        return packing.least_share(study.with_precision("fp32"), data.prepare(study.spec.data), cards)

    wide, dense = {"family": "wrn", "depth": 16, "k": 10}, {"family": "densenet", "depth": 100}
    assert archlab.describe("wrn-16-10")["macs"] > archlab.describe("densenet-100-12")["macs"]
    assert 0.25 == share(16, **wide) < share(16, **dense)
    assert share(4.5, family="wrn", k=0.25) == 1 / 3  # the contexts alone would fill a quarter


def test_a_fault_of_cuda_ends_its_worker_and_an_ordinary_one_does_not():
    assert worker._failure(RuntimeError("CUDA out of memory. Tried to allocate")).state == "out_of_memory"
    assert worker._failure(RuntimeError("shapes differ")).state == "failed"
    with pytest.raises(MemoryError, match="CUBLAS"):
        worker._failure(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"))
    with pytest.raises(RuntimeError, match="cuDNN"):
        worker._failure(RuntimeError("cuDNN error: CUDNN_STATUS_EXECUTION_FAILED"))
