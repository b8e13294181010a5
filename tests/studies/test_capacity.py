import pytest

from archlab import InputError
from archlab.studies.ray.capacity import Slot, choose_slot
from archlab.studies.spec import ResourceSpec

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
