"""Reading many images at once."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from archlab.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_THREADS = min(8, os.cpu_count() or 1)


def attempt_each(
    read: Callable[[Item], Result], items: Iterable[Item], batch_size: int, threaded: bool = True
) -> Iterator[Result | InputError]:
    """Each item's result or error, in order, with only a few batches in memory.

    Threads ask nothing of the user's script or notebook, and Pillow releases the GIL while it decodes.
    """

    def attempt(item: Item) -> Result | InputError:
        try:
            return read(item)
        except InputError as error:
            return InputError(error.message)  # without the traceback, which holds the image

    items = iter(items)
    running: deque[Future[list[Result | InputError]]] = deque()
    with warnings.catch_warnings(), ThreadPoolExecutor(_THREADS) as pool:
        warnings.filterwarnings("ignore", module="PIL")  # odd metadata, and large photographs
        if not threaded:
            yield from map(attempt, items)
            return
        while batch := list(islice(items, batch_size)):
            running.append(pool.submit(list, map(attempt, batch)))
            if len(running) > _THREADS:
                yield from running.popleft().result()
        for future in running:
            yield from future.result()
