"""A real Ray cluster in network namespaces. These tests need root."""

import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.conftest import empty_store  # noqa: F401
from tests.helpers import start, wait_for

HOSTS = {"head": "10.77.0.1", "one": "10.77.0.2", "two": "10.77.0.3"}
ADDRESS = f"{HOSTS['head']}:6379"


def ip(words):
    return subprocess.run(["ip", *words.split()], check=True, capture_output=True, text=True).stdout


class Cluster:
    """Three hosts on one bridge, with no route out. No node can see `private`, where the driver's files are."""

    def __init__(self):
        self.root = Path(tempfile.mkdtemp(prefix="al", dir="/tmp"))
        self.private = self.root / "private"
        for folder in (self.private, self.root / "home", self.root / "ray"):
            folder.mkdir()
        (self.root / "home" / "ray_bootstrap_config.yaml").write_text(
            "{}"
        )  # stops Ray's cloud metadata probes
        self.environment = {
            "HOME": str(self.root / "home"),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_worker_niceness": "0",  # or tests that run beside these would starve the workers
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "off",
            "ARCHLAB_CACHE": str(self.private / "cache"),
        }
        self.nodes = {}

    def namespace(self, host):
        return f"{self.root.name}-{host}"

    def wire(self):
        switch = self.namespace("switch")
        ip(f"netns add {switch}")
        ip(f"-n {switch} link add bridge0 up type bridge")
        for host, address in HOSTS.items():
            space = self.namespace(host)
            ip(f"netns add {space}")
            ip(f"-n {switch} link add {host}0 up master bridge0 type veth peer name eth0 netns {space}")
            ip(f"-n {space} address add {address}/24 dev eth0")
            ip(f"-n {space} link set eth0 up")
            ip(f"-n {space} link set lo up")

    def start_node(self, host, wait=True, before="true"):
        hidden = [self.private] if host == "head" else [self.private, self.root / "ray"]
        mounts = "".join(f"mount -t tmpfs none {folder} && " for folder in hidden)
        role = f"--address={ADDRESS} --num-cpus=2 --num-gpus=1"
        if host == "head":
            role = f"--head --port=6379 --num-cpus=0 --include-dashboard=false --temp-dir={self.root / 'ray'}"
        ray = f"{Path(sys.executable).with_name('ray')} start {role} --node-ip-address={HOSTS[host]}"
        script = f"{mounts}{before} && exec {ray} --object-store-memory=300000000 --block"
        log = self.root / f"{host}.log"
        with log.open("w") as output:
            self.nodes[host] = subprocess.Popen(
                ["ip", "netns", "exec", self.namespace(host), "unshare", "--mount", "sh", "-c", script],
                env=os.environ | self.environment | {"PYTHONUNBUFFERED": "1"},
                cwd=self.root / "home",
                stdout=output,
                stderr=output,
            )
        if wait:
            self.wait_for(host)

    def wait_for(self, host):
        log = self.root / f"{host}.log"
        wait_for(lambda: "Ray runtime started" in log.read_text() or self.nodes[host].poll() is not None)
        assert self.nodes[host].poll() is None, log.read_text()

    def pids(self, host):
        return list(map(int, ip(f"netns pids {self.namespace(host)}").split()))

    def kill_node(self, host):
        while pids := self.pids(host):
            for pid in pids:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        if host in self.nodes:
            self.nodes[host].wait()

    def seen_from(self, host, path):
        return Path(f"/proc/{self.nodes[host].pid}/root{path}")

    def run(self, *arguments, command="run", env=None, **options):
        """An `archlab` command, on the head."""
        prefix = ["ip", "netns", "exec", self.namespace("head")]
        environment = self.environment | (env or {})
        return start(
            command,
            *arguments,
            "--address",
            ADDRESS,
            prefix=prefix,
            env=environment,
            cwd=self.private,
            **options,
        )

    def remove(self):
        for host in [*HOSTS, "switch"]:
            with suppress(subprocess.CalledProcessError):
                self.kill_node(host)
                ip(f"netns delete {self.namespace(host)}")
        shutil.rmtree(self.root)


@pytest.fixture(scope="session")
def cluster(empty_store):  # noqa: F811
    cluster = Cluster()
    try:
        cluster.wire()
        cluster.start_node("head")
        cluster.start_node("one", wait=False)
        cluster.start_node("two")
        cluster.wait_for("one")
        (cluster.private / "runs").mkdir()
        shutil.copy(empty_store, cluster.private / "runs")
        yield cluster
    finally:
        cluster.remove()


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=4, help="how many random kills the chaos test makes")
