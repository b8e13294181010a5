"""A folder of recorded learning curves: `architectures.parquet` and `curves.parquet`."""

import hashlib
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from archlab.analysis.front import front, hypervolumes

FILES = ("architectures.parquet", "curves.parquet")
NOT_KNOBS = ("params", "params_recomputed", "macs", "seconds_per_epoch")
TELLING_SPREAD = 1.5  # recorded times that differ by less say more about the machine than the networks


@dataclass(frozen=True)
class Table:
    digest: str
    knobs: pd.DataFrame
    sizes: np.ndarray
    macs: np.ndarray | None
    errors: np.ndarray  # in percent, by network and step
    costs: np.ndarray  # of one step, in full trainings of an average network

    @property
    def steps(self) -> int:
        return self.errors.shape[1]

    @cached_property
    def front(self) -> list[int]:
        return front(self.sizes, self.errors[:, -1])

    def area(self, nets: list[int]) -> float:
        """Between these networks' front and the 90th percentile of final errors, over log size."""
        finals = self.errors[:, -1]
        return hypervolumes(self.sizes[nets], finals[nets], self.sizes.max(), np.quantile(finals, 0.9))[-1]


@cache
def read(folder: Path) -> Table:
    nets, curves = (pd.read_parquet(folder / name) for name in FILES)
    nets = nets.set_index("arch_id")
    metric = "val_error" if curves["val_error"].notna().any() else "test_error"
    errors = curves.pivot_table(metric, "arch_id", "epoch").loc[nets.index, _steps(curves)]
    if errors.isna().any(axis=None):
        raise ValueError(f"{folder} has curves with gaps")
    seconds = nets.get("seconds_per_epoch")
    timed = seconds is not None and seconds.max() > TELLING_SPREAD * seconds.min()
    costs = seconds.to_numpy(float) if timed else np.ones(len(nets))
    return Table(
        hashlib.sha256(b"".join((folder / name).read_bytes() for name in FILES)).hexdigest(),
        nets[[name for name in nets if name not in NOT_KNOBS and _is_knob(nets[name])]],
        nets.get("params_recomputed", nets.get("params")).to_numpy(float),
        nets["macs"].to_numpy(float) if "macs" in nets else None,
        100 * errors.to_numpy(),
        costs / costs.mean() / errors.shape[1],
    )


def _is_knob(column: pd.Series) -> bool:
    """A text that few networks share is a name."""
    return 1 < column.nunique() <= (len(column) if pd.api.types.is_numeric_dtype(column) else len(column) / 4)


def _steps(curves: pd.DataFrame) -> list[int]:
    """Every epoch; or, where the learning rate cycles, the last of each cycle."""
    if "lr" in curves:
        rates = curves.groupby("epoch")["lr"].median()
        ends = rates.index[np.isclose(rates, rates.iloc[-1])]
        if len(ends) > 2 and np.diff(ends).min() > 1:
            return list(ends)
    return sorted(curves["epoch"].unique())
