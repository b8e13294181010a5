"""The adapter for Ray. Importing any module of it first turns off what Ray would send out by default."""

import logging
import os

os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_UV_RUN_RUNTIME_ENV"] = "0"
logging.getLogger("ray.widgets.util").disabled = True  # it asks a notebook for widgets that go unused
