"""Lets workers call the driver, with payloads carried by Ray's object store.

Ray has no calls from a worker to its driver, so a small actor holds each call until a driver thread takes
it. A worker waits for its answer and the driver has few such threads, which bounds what is in flight.
"""

import asyncio
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

THREADS = 3
PATIENCE_SECONDS = 0.1

Boxed = list[Any]  # an object reference inside a list passes through the actor without being fetched


class _Relay:
    def __init__(self) -> None:
        self.calls: asyncio.Queue[tuple[str, Boxed]] = asyncio.Queue()
        self.answers: dict[str, asyncio.Future[Boxed]] = {}

    async def call(self, request: Boxed) -> Boxed:
        ticket = uuid.uuid4().hex
        answer = self.answers[ticket] = asyncio.get_running_loop().create_future()
        self.calls.put_nowait((ticket, request))
        return await answer

    async def exchange(self, ticket: str, answer: Boxed) -> tuple[str, Boxed]:
        """Deliver the answer to one call, and wait for the next."""
        if ticket in self.answers:
            self.answers.pop(ticket).set_result(answer)
        return await self.calls.get()


class Driver:
    """A worker's view of the functions that the driver serves."""

    def __init__(self, name: str) -> None:
        self._relay = ray.get_actor(name)

    def __getattr__(self, function: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            answer: Any
            [answer] = ray.get(self._relay.call.remote([ray.put((function, arguments))]))
            return answer and ray.get(answer)

        return call


@contextmanager
def serving(
    functions: Mapping[str, Callable[..., Any]], on_error: Callable[[Exception], None]
) -> Iterator[str]:
    """Yields the name by which workers find these functions. One that raises leaves its caller waiting."""
    name = f"archlab-{uuid.uuid4().hex}"
    # Not soft: Ray would then put an actor that needs no CPU on any node, and lose it with that node.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    actor: Any = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1)(_Relay)
    relay = actor.options(name=name, scheduling_strategy=here, max_concurrency=10_000).remote()
    closing = threading.Event()

    def fetch(reference: Any) -> Any:
        """As `ray.get`, but gives up soon after closing, even if what it waits for is on a lost node."""
        last_try = False
        while not last_try:
            last_try = closing.is_set()
            if ray.wait([reference], timeout=PATIENCE_SECONDS)[0]:
                return ray.get(reference)
        raise TimeoutError

    def serve() -> None:
        ticket = ""
        answer: object = None
        while not closing.is_set():
            ticket, [request] = fetch(relay.exchange.remote(ticket, [answer]))
            answer = None
            with suppress(ray.exceptions.ObjectLostError):  # its worker has died, and needs no answer
                function, arguments = fetch(request)
                del request
                if (result := functions[function](*arguments)) is not None:
                    answer = ray.put(result)
                del arguments, result

    def serve_or_report() -> None:
        try:
            serve()
        except Exception as error:
            if not closing.is_set():
                on_error(error)

    threads = [threading.Thread(target=serve_or_report, daemon=True) for _ in range(THREADS)]
    for thread in threads:
        thread.start()
    try:
        yield name
    finally:
        closing.set()
        ray.kill(relay)
        for thread in threads:
            thread.join()  # a thread that is still in Ray when it shuts down ends the whole process
