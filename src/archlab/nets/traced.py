"""The base of the families that are plain torch modules, and so are sized by running them."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import ClassVar

from archlab.errors import InputError
from archlab.nets.network import Dims, Network, Size, Stage


class Traced(Network):
    ignores: ClassVar[tuple[str, ...]] = ("init",)

    def size(self, dims: Dims) -> Size:
        return _traced(self, dims)[0]

    def stages(self, dims: Dims) -> list[Stage]:
        return list(_traced(self, dims)[1])

    def identity(self, dims: Dims) -> Hashable:
        return self.family, self.code_digest, *self.knobs().items()

    def explain_failure(self, error: BaseException, dims: Dims) -> InputError | None:
        """What to tell the user when the module fails on these images, if the error itself won't do."""
        return None

    @contextmanager
    def explained(self, dims: Dims) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            if explained := self.explain_failure(error, dims):
                raise explained from error
            raise


@lru_cache(maxsize=4096)
def _traced(network: Traced, dims: Dims) -> tuple[Size, list[Stage]]:
    from archlab.nets.tracer import trace

    with network.explained(dims):
        return trace(network, dims)
