"""The base of the families that are plain torch modules, and so are sized by running them."""

from collections.abc import Hashable
from functools import lru_cache

from archlab.errors import InputError
from archlab.nets.network import Network, Size, Stage, Task


class Traced(Network):
    def size(self, task: Task) -> Size:
        return _traced(self, task)[0]

    def stages(self, task: Task) -> list[Stage]:
        return list(_traced(self, task)[1])

    def identity(self, task: Task) -> Hashable:
        return self.family, self.code_digest, *self.knobs().items()

    def explain_failure(self, error: Exception, task: Task) -> InputError | None:
        """What to tell the user when the module fails on the task's images, if the error itself won't do."""
        return None


@lru_cache(maxsize=4096)
def _traced(network: Traced, task: Task) -> tuple[Size, list[Stage]]:
    from archlab.nets.tracer import trace

    try:
        return trace(network, task)
    except Exception as error:
        if explained := network.explain_failure(error, task):
            raise explained from error
        raise
