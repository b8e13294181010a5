import itertools
import socket

import numpy as np
import pytest
from PIL import Image

from archlab.data import DataSpec, prepare
from archlab.errors import InputError


@pytest.fixture(autouse=True)
def own_cache_and_no_network(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ARCHLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda *args, **kwargs: pytest.fail("a test tried to download")
    )


@pytest.fixture
def draw(tmp_path):
    """Write a different random image at each path, below the test's folder, and return that folder."""
    seeds = itertools.count()

    def draw(*names, size=(8, 8), channels=(3,)):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng(next(seeds)).integers(0, 256, size + channels, np.uint8)
            Image.fromarray(pixels).save(tmp_path / name)
        return tmp_path

    return draw


@pytest.fixture
def pets(draw):
    return draw(*(f"pets/{label}/{n}.png" for label in ("cat", "dog") for n in range(10))) / "pets"


@pytest.fixture
def load():
    return lambda source, **settings: prepare(DataSpec.parse({"source": source, **settings}))


@pytest.fixture
def refusal(load):
    def refusal(source, **settings):
        with pytest.raises(InputError) as caught:
            load(source, **settings)
        return str(caught.value)

    return refusal
