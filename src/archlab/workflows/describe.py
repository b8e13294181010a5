"""One model's stages, size and speed."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from archlab import nets
from archlab.config import catalog
from archlab.errors import InputError
from archlab.processes import in_new_process
from archlab.search_space.candidates import trainable_size
from archlab.trainers import Recipe
from archlab.trainers.devices import usable_cores

BATCH = 128
MAX_SIDE = 4096
MAX_CLASSES = 1_000_000
MOST_REHEARSED = 10**8  # parameters, which a description otherwise never allocates


def describe(
    model: str | Callable[..., Any],
    knobs: Mapping[str, Any],
    classes: int | None,
    shape: str | Sequence[int] | None,
    time: bool,
) -> dict[str, Any]:
    own = callable(model) or ":" in model
    network = nets.family(model).parse(knobs) if own else nets.named(str(model), knobs)
    published = network.published_dims()
    if classes is not None and not 2 <= classes <= MAX_CLASSES:
        raise InputError(f"{classes} is not valid: use 2 to {MAX_CLASSES:,}", "classes")
    dims = nets.Dims(_shape(shape) if shape else published.shape, classes or published.classes)
    description = {
        "model": network.name,
        "family": network.family,
        "knobs": network.knobs(),
        "input": list(dims.shape),
        "classes": dims.classes,
        **vars(network.size(dims)),
        "stages": [asdict(stage) for stage in network.stages(dims)],
    }
    if network.size(dims).params <= MOST_REHEARSED:
        network.rehearse(dims)
    return description | (_speed(network, dims) if time else {})


def _shape(written: str | Sequence[int]) -> tuple[int, int, int]:
    text = written if isinstance(written, str) else "x".join(map(str, written))
    match = re.fullmatch(r"(\d+)[x,](\d+)[x,](\d+)", text.lower().replace(" ", ""))
    if not match or not all(1 <= int(side) <= MAX_SIDE for side in match.groups()):
        raise InputError(
            f"{text!r} is not CHANNELSxHEIGHTxWIDTH, each up to {MAX_SIDE}, such as 3x32x32", "input"
        )
    return int(match[1]), int(match[2]), int(match[3])


def _speed(network: nets.Network, dims: nets.Dims) -> dict[str, Any]:
    trainable_size(network, dims)
    recipe = Recipe.read(catalog.ready_made("trainers")["fast"])
    recipe = recipe.model_copy(update={"batch_size": BATCH, "start_scale": 1.0})
    run = [(network, recipe)], dims, BATCH, True, usable_cores()
    [seconds], _, hardware = in_new_process("archlab.trainers.timing:speeds", *run)
    timed_on = f"{hardware}, recipe fast at full size, batch {BATCH}"
    return {"train_images_per_second": 1 / seconds, "timed_on": timed_on}
