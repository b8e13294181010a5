import stat
from pathlib import Path

import pytest
import ray

from archlab import StudyError
from archlab.backends.ray import connection


def test_rays_folder_lies_in_a_private_one_and_a_failed_start_is_explained(monkeypatch):
    modes = []

    def init(_temp_dir, **_):
        modes.append(stat.S_IMODE(Path(_temp_dir).parent.stat().st_mode))
        raise Exception("The current node timed out during startup.\nMore advice")

    monkeypatch.setattr(ray, "init", init)
    with (
        pytest.raises(StudyError, match=r"timed out during startup\.\); try again"),
        connection.connected(None),
    ):
        pass
    assert modes == [0o700]
