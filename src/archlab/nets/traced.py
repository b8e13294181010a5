"""The base of the families that are plain torch modules, and so are sized by running them."""

from collections.abc import Hashable
from functools import lru_cache

from archlab.errors import InputError
from archlab.nets.network import Dims, Network, Size, Stage


class Traced(Network):
    def size(self, dims: Dims) -> Size:
        return _traced(self, dims)[0]

    def stages(self, dims: Dims) -> list[Stage]:
        return list(_traced(self, dims)[1])

    def identity(self, dims: Dims) -> Hashable:
        return self.family, self.code_digest, *self.knobs().items()

    def explain_failure(self, error: Exception, dims: Dims) -> InputError | None:
        """What to tell the user when the module fails on these images, if the error itself won't do."""
        return None


@lru_cache(maxsize=4096)
def _traced(network: Traced, dims: Dims) -> tuple[Size, list[Stage]]:
    from archlab.nets.tracer import trace

    try:
        return trace(network, dims)
    except Exception as error:
        if explained := network.explain_failure(error, dims):
            raise explained from error
        raise
