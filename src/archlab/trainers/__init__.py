"""One training run. Only `recipe` is free of torch, so only it is imported here."""

from archlab.trainers.recipe import Recipe

__all__ = ["Recipe"]
