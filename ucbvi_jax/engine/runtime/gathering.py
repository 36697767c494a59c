"""Gathering what blocks recorded into the tables of a job, in the user's units."""

import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ucbvi_jax.engine.runtime.advancing import BlockRun
from ucbvi_jax.engine.runtime.blocks import Cell
from ucbvi_jax.measures import Measure, Total


class _Regret(NamedTuple):
    regret: np.ndarray  # (cells, runs, points): cumulative
    capped: np.ndarray  # (cells, runs): whether the run stayed at the cap


class Played(_Regret):
    measures: list[dict[str, np.ndarray]]  # for each cell, (runs, points, ...)


class Gathered:
    """Blocks may add to `played` from several threads."""

    def __init__(self, cells: Sequence[Cell], runs: range, points: np.ndarray, measures: Mapping[str, Measure]) -> None:
        self._cells, self._runs = cells, runs
        # A block holds its totals first, and then its readings.
        self._measures = dict(sorted(measures.items(), key=lambda named: not isinstance(named[1], Total)))
        self.played = Played(np.empty((len(cells), len(runs), len(points))), np.empty((len(cells), len(runs)), bool))
        self.played.measures = [dict.fromkeys(measures) for _ in cells]  # type: ignore[misc]
        self._lock = threading.Lock()

    def add(self, run: BlockRun) -> None:
        block = run.block
        regret, *totals = run.curves.transpose(1, 2, 0)
        owners, numbers = block.cells[: block.used], block.numbers[: block.used] - self._runs.start
        for cell in np.unique(owners):
            own, mdp = np.flatnonzero(owners == cell), self._cells[cell].mdp
            self.played.regret[cell, numbers[own]] = regret[own] * mdp.reward_span
            self.played.capped[cell, numbers[own]] = run.capped[own]
            for (name, measure), values in zip(self._measures.items(), [*totals, *run.readings], strict=True):
                converted = measure.in_user_units(values[own], mdp)
                self._table(cell, name, converted)[numbers[own]] = converted

    def _table(self, cell: int, name: str, like: np.ndarray) -> np.ndarray:
        with self._lock:
            if self.played.measures[cell][name] is None:
                self.played.measures[cell][name] = np.empty((len(self._runs), *like.shape[1:]), like.dtype)
            return self.played.measures[cell][name]
