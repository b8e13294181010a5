"""Starts a private Ray on this machine, or joins a cluster."""

import logging
import os
import secrets
import signal
import socket
import tempfile
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import ray
from ray._private import node, ray_constants, worker

from archlab.errors import InputError, StudyError
from archlab.processes import environment
from archlab.trainers.devices import usable_cores

CONNECT_SECONDS = 5
_TOKEN = secrets.token_hex(32)  # one per process, since Ray keeps the first that it reads


@contextmanager
def connected(address: str | None) -> Iterator[bool]:
    """Yields whether the connection is ours to close: a caller's own `ray.init` is used, and left open."""
    with ExitStack() as stack:
        stack.enter_context(_quiet())
        if ray.is_initialized():
            if address:
                raise InputError("this process is connected to Ray; call ray.shutdown(), or give no address")
            yield False
            return
        scratch = None if address else stack.enter_context(_private())
        stack.callback(ray.shutdown)
        on_sigterm = signal.getsignal(signal.SIGTERM)
        _join(address) if address else _start(scratch)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_sigterm)  # Ray has just put in its own
        yield True


class _BareNode(node.Node):
    """`ray.init` has no setting that leaves out any of these three processes."""

    def start_api_server(self, **_: object) -> None:
        self._webui_url = ""  # the dashboard probes cloud metadata even when it is turned off

    def start_monitor(self) -> None: ...
    def start_log_monitor(self) -> None: ...


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


@contextmanager
def _private() -> Iterator[str]:
    """Loopback only, behind a token of its own."""

    settings = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_MODE": "token"}
    # At Ray's default of 15, any other busy process would starve the trials.
    settings["RAY_worker_niceness"] = os.environ.get("RAY_worker_niceness", "0")  # noqa: SIM112
    if "RAY_AUTH_TOKEN_PATH" not in os.environ and not Path("~/.ray/auth_token").expanduser().exists():
        settings["RAY_AUTH_TOKEN"] = os.environ.get("RAY_AUTH_TOKEN", _TOKEN)
    # Ray's sockets live in its folder, and a socket's path is limited to about 100 bytes.
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) < 16 else "/tmp"
    with (
        environment(settings),
        # Its variable is read only when Ray is imported, and would then spoil joining a cluster later.
        _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False),
        _replaced(node, "Node", _BareNode),
        tempfile.TemporaryDirectory(prefix="archlab-", dir=parent, ignore_cleanup_errors=True) as scratch,
    ):
        yield f"{scratch}/r"  # Ray opens its own folder to everyone, so that lies inside a private one


def _start(scratch: str | None) -> None:
    try:
        ray.init(
            address="local",
            include_dashboard=False,
            num_cpus=usable_cores(),  # Ray's own count ignores affinity
            resources={"TPU": 0},  # or Ray asks a cloud's metadata server about them
            log_to_driver=False,
            configure_logging=False,
            _temp_dir=scratch,
        )
    except Exception as error:  # Ray raises a bare one when its processes are slow to start
        cause = (str(error).strip() or repr(error)).splitlines()[0][:300]
        raise StudyError(f"Ray did not start ({cause}); try again, or run with --in-process") from error


def _join(address: str) -> None:
    if address != "auto":
        host, _, port = address.rpartition(":")
        if "://" in address or not port.isdecimal():
            raise InputError(
                f"--address {address}: give the head's HOST:PORT or `auto`, on one of the cluster's nodes"
            )
        try:  # Ray itself would retry for minutes
            socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS).close()
        except (OSError, OverflowError) as error:
            raise InputError(f"--address {address}: no Ray cluster answers there ({error})") from None
    try:
        ray.init(address=address, log_to_driver=False, configure_logging=False)
    except ray.exceptions.AuthenticationError:
        raise InputError(
            f"--address {address}: the cluster did not accept a token; set RAY_AUTH_TOKEN to the one "
            "that `ray get-auth-token` prints on its head"
        ) from None
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise InputError(f"--address {address}: {error}") from None


@contextmanager
def _quiet() -> Iterator[None]:
    """What goes wrong in Ray reaches the user through the record, in archlab's words."""
    loggers = [logging.getLogger(name) for name in ("ray", "ray.tune", "ray.train", "ray.air")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL)
    try:
        with warnings.catch_warnings(), _replaced(worker, "_worker_logs_enabled", False):
            warnings.filterwarnings("ignore", module=r"ray\..*")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
