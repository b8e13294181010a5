import threading
import time

import ray

from archlab.backends.ray import relay
from archlab.backends.ray.connection import connected


def test_no_thread_is_left_in_ray_however_slow_the_closing(monkeypatch):
    """Ray ends the process, with status 1, if a thread calls it after its shutdown."""
    began, saved, errors = threading.Event(), [], []

    def slow_save():
        began.set()
        time.sleep(1.5)
        saved.append(True)

    monkeypatch.setattr(relay, "PATIENCE_SECONDS", 0.1)
    with connected(None):
        before = set(threading.enumerate())
        with relay.serving({"add": lambda a, b: a + b, "save": slow_save}, errors.append) as name:
            assert relay.Driver(name).add(2, 3) == 5
            call = ray.get_actor(name).call.remote([ray.put(("save", ()))])
            assert began.wait(60)
            kill, actor = ray.kill, ray.get_actor(name)
            monkeypatch.setattr(ray, "kill", lambda actor: None)  # as if the news of its end never came
        assert set(threading.enumerate()) <= before
        assert saved and not errors
        kill(actor)
        ray.wait([call])
