"""Image data sets: their sources, a decoded cache, splits, and an audit."""

from archlab.data.cache import cache_dir
from archlab.data.dataset import Dataset, audit, count, peek, prepare
from archlab.data.images import load_image
from archlab.data.spec import KNOWN, DataSpec

__all__ = ["KNOWN", "DataSpec", "Dataset", "audit", "cache_dir", "count", "load_image", "peek", "prepare"]
