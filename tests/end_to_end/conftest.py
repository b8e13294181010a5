import shutil
import subprocess
from types import SimpleNamespace

import pytest

from tests.helpers import cli

ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@pytest.fixture(scope="session")
def quickstart(tmp_path_factory):
    """The real quickstart. Where the system allows it, it has no network and its socket calls are traced."""
    home = tmp_path_factory.mktemp("quickstart")
    (home / "trainers.py").write_text("raise SystemExit('not ours')")
    (home / "studies").mkdir()
    trace = [
        *ISOLATED,
        "strace",
        "-f",
        "--seccomp-bpf",
        "-qq",
        "-e",
        "trace=connect,bind,sendto",
        "-o",
        home / "trace",
    ]
    can_trace = (
        shutil.which("unshare") and subprocess.run([*trace, "true"], capture_output=True).returncode == 0
    )
    status, output = cli(
        "run", "quickstart", cwd=home, prefix=trace if can_trace else (), env={"HOME": str(home)}
    )
    assert status == 0, output
    return SimpleNamespace(home=home, folder=home / "runs" / "quickstart", output=output, traced=can_trace)
