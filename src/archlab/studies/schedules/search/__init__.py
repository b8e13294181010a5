"""Sampling and pruning. Nothing here needs Ray, so recorded curves can drive the code that a live study runs."""
