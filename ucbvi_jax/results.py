"""What a simulation returns, and its Parquet file."""

from __future__ import annotations

import itertools
import json
import math
import os
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.files import atomic_write

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ucbvi_jax.mdp import MDP

FORMAT_VERSION = 2  # a file whose results all have the same measures, of the same shapes, is written as format 1
METADATA_KEY = b"ucbvi_jax"
ROW_GROUP_ENTRIES = 2**24  # Parquet reads a group of rows at once, and indexes its lists with 32 bits
VERIFIED_ENTRIES = 2**18  # held at once while a column is checked for damage
POINTS = 200  # recorded per curve, at most, by default
RUNS = 512  # by default. If one run in 200 gets stuck, these include such a run nine times in ten
LEAPT = "Episodes were leapt at a tolerance of {0:g}. Intervals are widened by that share, for the bias of leaps."
# The agents of version 0.1 that had no choice of counts or rewards. Its files do not say what an agent was given.
PER_STAGE_LEARNERS = ("SimplifiedUCBVI", "GreedyUCBVI", "QLearning", "UCBMQ", "RLSVI", "PolicyGradient")


class Given(NamedTuple):
    """What an agent is told of the MDP. Both are "unused" if it never learns, and "unknown" if a file does not say."""

    counts: str  # "pooled", if it is told that the stages are alike, or "per_stage"
    rewards: str  # "known" or "learned"

    def __str__(self) -> str:
        if self.counts == self.rewards:
            return self.counts
        return f"{self.counts.replace('_', '-')} counts, {self.rewards} rewards"

    @staticmethod
    def of_description(agent: Mapping[str, Any]) -> Given:
        """For a file of version 0.1."""
        if agent["type"] in ("UCBVI", "UCB", "EpsilonGreedy", "PSRL"):
            return Given(agent["counts"], agent.get("rewards", "learned"))
        if agent["type"] in PER_STAGE_LEARNERS:
            return Given("per_stage", "learned")
        return Given("unused", "unused") if agent["type"] == "Uniform" else Given("unknown", "unknown")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The exact regret of one agent's runs, and the settings that produced it."""

    episodes: np.ndarray  # (T,): where regret was recorded
    regret: np.ndarray  # (runs, T), or (MDPs, runs, T): cumulative and exact, in the user's reward units
    capped: np.ndarray  # (runs,) or (MDPs, runs): whether the run valued every first action at the cap throughout
    settings: dict[str, Any]  # agent, MDPs and their hashes, seed, device, library versions
    measures: dict[str, np.ndarray] = field(default_factory=dict)  # shaped like regret, then (H, S, A) for a table

    def __repr__(self) -> str:
        facts = f"{self.settings['agent']['type']}, {self.capped.size:,} runs of {self.episodes[-1]:,} episodes"
        return "\n".join([f"Result({facts}, {self.final()})", *self.notes])

    @property
    def given(self) -> Given:
        """Whether the agent pooled the stages, and whether it knew the rewards."""
        stored = self.settings.get("given")
        return Given(**stored) if stored else Given.of_description(self.settings["agent"])

    @property
    def tuned_scale(self) -> float | None:
        """The agent's scale, if a tuning chose it for these MDPs."""
        return self.settings.get("tuning", {}).get("scale")

    @property
    def leap(self) -> float:
        """The tolerance of the leaps, or 0 if every episode was simulated."""
        return self.settings.get("leap") or 0.0

    @property
    def notes(self) -> list[str]:
        """Reasons why the curve may not mean what it seems to."""
        notes = list(self.settings.get("tuning", {}).get("notes", []))
        if self.capped.any():
            notes.append(
                f"{self.capped.sum():,} of {self.capped.size:,} runs never left the cap: every first action was always "
                "valued at it, so their regret shows the tie rule, not learning. Lower the bonus scale or run longer."
            )
        if trivial := [mdp["name"] for mdp in self.settings["mdps"] if mdp["every_policy_optimal"]]:
            notes.append(f"Every policy is optimal on {trivial[0]} at this horizon, so its regret is 0 for any agent.")
        if self.leap:
            notes.append(LEAPT.format(self.leap))
        return notes

    @property
    def scalar_measures(self) -> list[str]:
        """The names of the measures that are one number, and so have curves."""
        return [name for name, values in self.measures.items() if values.shape == self.regret.shape]

    def curves(self, measure: str = "regret") -> np.ndarray:
        """Regret, or a measure that is one number, in the shape of `regret`."""
        if measure == "regret":
            return self.regret
        if measure not in self.scalar_measures:
            why = "is a table, not one number" if measure in self.measures else "was not recorded: see `measures=`"
            raise ValueError(f"{measure!r} {why}. There are curves of {', '.join(['regret', *self.scalar_measures])}")
        return self.measures[measure].astype(float, copy=False)

    def quantile(self, q: Any, measure: str = "regret") -> np.ndarray:
        """(T,): the `q` quantile over all runs at each recorded episode. A list of them gives (len(q), T)."""
        return np.quantile(self.curves(measure).reshape(-1, len(self.episodes)), q, axis=0)

    def episodes_to_reach(self, epsilon: float, measure: str = "regret") -> np.ndarray:
        """For each run, the first recorded episode from which on it stays within `epsilon`, or inf if there is none.

        Args:
            epsilon: In the user's reward units.
            measure: For "regret", the mean regret per episode so far counts. For others, such as "simple_regret",
                the value itself does.
        """
        values = self.regret / self.episodes if measure == "regret" else self.curves(measure)
        within = values <= checks.number("epsilon", epsilon)
        staying = np.logical_and.accumulate(within[..., ::-1], -1).sum(-1)
        return np.append(self.episodes, np.inf)[len(self.episodes) - staying]

    def columns(self) -> dict[str, np.ndarray]:
        """One entry per (MDP, run, recorded episode)."""
        regret = self.regret.reshape(-1, *self.regret.shape[-2:])
        mdp, run, point = np.indices(regret.shape, np.int32).reshape(3, -1)
        return {
            "mdp": mdp,
            "run": run + self.settings["first_run"],
            "episode": self.episodes[point],
            "regret": regret.ravel(),
            "capped": np.repeat(self.capped.ravel(), len(self.episodes)),
        } | {name: values.reshape(-1, *values.shape[self.regret.ndim :]) for name, values in self.measures.items()}

    def to_frame(self) -> pd.DataFrame:
        """A tidy table with the columns mdp, run, episode, regret and capped, and one for each measure."""
        return _frame(self.columns())

    def final(self) -> Any:
        """An `analysis.Final`: the final regret's mean and median, and the stuck runs, each with its 95% interval."""
        from ucbvi_jax.analysis.comparing.finals import final

        return final(self)

    def summary(self, band: str = "mean", measure: str = "regret") -> pd.DataFrame:
        """The mean curve with a 95% band, and the median curve with its 95% interval.

        Args:
            band: "mean" for the confidence interval of the mean, or "runs" for the spread of the runs.
            measure: "regret", or a recorded measure that is one number.
        """
        from ucbvi_jax.analysis.intervals import summary

        return summary(self, band, measure)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        band: str = "mean",
        log: bool = False,
        label: str | None = None,
        maths: bool = False,
        measure: str = "regret",
        **style: Any,
    ) -> Axes:
        """Draw the mean curve and its band.

        Args:
            ax: The axes to draw in. By default, those of a new figure.
            band: "mean" or "runs", as in `summary`.
            log: Whether both axes are logarithmic.
            label: The legend's entry. By default, the agent's type.
            maths: Whether what stands between dollar signs in the label is set as maths.
            measure: "regret", or a recorded measure that is one number.
            style: matplotlib's line properties, such as `color` and `linestyle`.
        """
        from ucbvi_jax.analysis.plots import line_style, plot_regret

        labelled = {self.settings["agent"]["type"] if label is None else label: self}
        return plot_regret(labelled, ax, band, log, maths=maths, measure=measure, **line_style("Result.plot", style))

    def strip(self, mdp: MDP, show: str = "visits", **options: Any) -> Figure:
        """Draw "visits", "policy" or "values" over the recorded episodes. See `analysis.pictures.strip`."""
        from ucbvi_jax.analysis.pictures import strip

        return strip(self, mdp, show, **options)

    def animate(self, mdp: MDP, show: str = "visits", **options: Any) -> Any:
        """The same as a GIF, which a notebook plays. See `analysis.pictures.animate`."""
        from ucbvi_jax.analysis.pictures import animate

        return animate(self, mdp, show, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the tidy table as Parquet, with the settings as JSON in the file's metadata. `load` reads it."""
        _write(path, self.columns(), [self], {"shape": self.regret.shape, "settings": self.settings})


def with_runs(parts: Sequence[tuple[Result, slice]]) -> Result:
    """These runs of these results, one after the other, with the settings of the last."""
    last = parts[-1][0]
    axis = last.capped.ndim - 1

    def joined(array_of: Callable[[Result], np.ndarray]) -> np.ndarray:
        return np.concatenate([array_of(part)[(slice(None),) * axis + (runs,)] for part, runs in parts], axis)

    measures = {name: joined(lambda part, name=name: part.measures[name]) for name in last.measures}  # type: ignore[misc]
    return replace(last, regret=joined(lambda x: x.regret), capped=joined(lambda x: x.capped), measures=measures)


def unmatched(results: Iterable[tuple[str, Result]]) -> list[str]:
    """A note if the labelled agents were not all given the same. One that never learns is matched with any."""
    labels: dict[str, dict[str, None]] = {}
    for label, result in results:
        if result.given.counts != "unused":
            labels.setdefault(str(result.given), {})[str(label)] = None
    if len(labels) < 2:
        return []
    groups = "; ".join(f"{', '.join(agents)}: {given}" for given, agents in labels.items())
    return [f"The agents are not given the same information, which can matter more than the algorithm. {groups}."]


class Group(NamedTuple):
    """Results with the same recorded episodes that share a table and a file, as those of a comparison do."""

    kind: str  # what they are the results of
    results: Sequence[Result]
    labels: Mapping[str, Sequence[Any]]  # the columns that tell them apart, with one value for each result
    facts: Mapping[str, Any]  # whatever else the file must hold

    def columns(self) -> dict[str, np.ndarray]:
        parts = [result.columns() for result in self.results]
        rows = [result.regret.size for result in self.results]
        labels = {name: np.repeat(np.array(values, object), rows) for name, values in self.labels.items()}
        names = dict.fromkeys(name for part in parts for name in part)
        return labels | {name: _joined([part.get(name) for part in parts], rows) for name in names}

    def to_frame(self) -> pd.DataFrame:
        return _frame(self.columns()).infer_objects()

    def save(self, path: str | os.PathLike[str]) -> None:
        header: dict[str, Any] = {
            "shapes": [one.regret.shape for one in self.results],
            "settings": [one.settings for one in self.results],
        }
        header |= {"kind": self.kind, "labels": self.labels, "facts": self.facts}
        _write(path, self.columns(), self.results, header)


def load(path: str | os.PathLike[str], tables: bool = True) -> Result:
    """Read a file that must hold one result."""
    stored = read(path, tables)
    if isinstance(stored, Group):
        raise ValueError(f"{path} holds a {stored.kind}, not one result")
    return stored


def read(path: str | os.PathLike[str], tables: bool = True) -> Result | Group:
    """Read a file written by `Result.save` or `Group.save`. `tables=False` leaves out measures that are tables."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    with open(path, "rb") as file:
        try:
            # Arrow's own threads would read the Python file, and can then abort the process as it exits.
            parquet = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            header = json.loads((parquet.schema_arrow.metadata or {})[METADATA_KEY])
            if header["format"] > FORMAT_VERSION:
                raise ValueError(f"it has format {header['format']}, which needs a newer ucbvi_jax")
            if header.pop("crc32") != _checksum(header):
                raise ValueError("the checksum of its settings is wrong")
            is_group = "kind" in header
            shapes = header["shapes"] if is_group else [header["shape"]]
            ends = np.cumsum([math.prod(shape) for shape in shapes])
            if ends[-1] != parquet.metadata.num_rows:
                raise ValueError("rows were added or removed")
            measures = header.get("measures", {})
            left_out = [] if tables or is_group else [name for name, entry in measures.items() if entry]
            for name in left_out:
                _verify_column(parquet, name, math.prod(measures.pop(name)))
            columns = [name for name in parquet.schema_arrow.names if name not in left_out]
            table = parquet.read(columns, use_threads=False)
            if not is_group:
                return _from_rows(table, header["shape"], header["settings"], measures)
            parts = [table[start:end] for start, end in itertools.pairwise([0, *ends])]
            of_each = measures if isinstance(measures, list) else [measures] * len(parts)
            results = [_from_rows(*one) for one in zip(parts, shapes, header["settings"], of_each, strict=True)]
            return Group(header["kind"], results, header["labels"], header["facts"])
        except KeyError as error:
            raise ValueError(f"{path} is not a ucbvi_jax result: it lacks {error}") from error
        except (pa.ArrowException, OSError, ValueError, TypeError) as error:
            raise ValueError(f"{path} cannot be read as a result: {error}") from error


def _joined(columns: list[Any], rows: list[int]) -> np.ndarray:
    """One column of several results. If their shapes differ, each row holds an array, or None if it lacks one."""
    if len({None if column is None else column.shape[1:] for column in columns}) == 1:
        return np.concatenate(columns)
    entries = ([None] * count if column is None else column for column, count in zip(columns, rows, strict=True))
    return np.fromiter(itertools.chain.from_iterable(entries), object)


def _verify_column(parquet: Any, name: str, entries_per_row: int) -> None:
    """Parquet checks a page only when it is read. This reads a few rows at a time, and keeps none."""
    for _ in parquet.iter_batches(max(1, VERIFIED_ENTRIES // entries_per_row), columns=[name], use_threads=False):
        pass


def _frame(columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A measure that is a table has a whole array in each row."""
    import pandas as pd

    return pd.DataFrame({name: values if values.ndim == 1 else list(values) for name, values in columns.items()})


def _from_rows(table: Any, shape: Sequence[int], settings: dict[str, Any], measures: dict[str, list[int]]) -> Result:
    """`measures` has the shape of each one's entry in a row."""

    def array(name: str, entry: Sequence[int] = ()) -> np.ndarray:
        column = table[name].combine_chunks()
        holds_lists = column.type.num_fields > 0
        return np.array(column.flatten() if holds_lists else column).reshape(*shape, *entry)

    episodes = array("episode").reshape(-1, shape[-1])[0].copy()
    measured = {name: array(name, entry) for name, entry in measures.items()}
    return Result(episodes, array("regret"), array("capped")[..., 0], settings, measured)


def _write(
    path: str | os.PathLike[str], columns: dict[str, np.ndarray], results: Sequence[Result], header: dict[str, Any]
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    shapes = [{name: values.shape[one.regret.ndim :] for name, values in one.measures.items()} for one in results]
    alike = all(own == shapes[0] for own in shapes)

    def flat(name: str, values: np.ndarray) -> Any:
        if values.ndim > 1:
            return pa.FixedSizeListArray.from_arrays(values.ravel(), values[0].size)
        if values.dtype != object or not any(name in own for own in shapes):
            return values
        common = np.result_type(*(one.measures[name] for one in results if name in one.measures))
        return pa.array([None if entry is None else np.ravel(entry).astype(common) for entry in values])

    header = {"format": 1 if alike else FORMAT_VERSION, **header, "measures": shapes[0] if alike else shapes}
    metadata = {METADATA_KEY: json.dumps({**header, "crc32": _checksum(header)})}
    table = pa.table({name: flat(name, values) for name, values in columns.items()}, metadata=metadata)
    rows = max(1, ROW_GROUP_ENTRIES // (len(columns) + max(sum(map(math.prod, own.values())) for own in shapes)))
    with atomic_write(path) as file:
        pq.write_table(table, file, rows, compression="zstd", write_page_checksum=True)


def _checksum(header: dict[str, Any]) -> int:
    """Parquet checks its data pages, but not its metadata."""
    return zlib.crc32(json.dumps(header).encode())
