"""Sampling and pruning. Nothing here needs Ray, so recorded curves can drive the code that a live study runs."""

import warnings

warnings.filterwarnings(
    "ignore", "IProgress not found"
)  # in a notebook, from a progress bar that goes unused
