"""Fronts and statistics, as pure functions."""
