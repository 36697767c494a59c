"""What a study asks for, from a TOML file or from Python."""

import dataclasses
import itertools
import math
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ucbvi_jax import checks, specs
from ucbvi_jax.engine.runtime.options import MAX_RUNS, JobOptions, checked_episodes, checked_tolerance
from ucbvi_jax.engine.sizing.precision import PRECISIONS
from ucbvi_jax.measures import Measure, Measures, by_name
from ucbvi_jax.results import POINTS

MAX_CELLS = 100_000
MAX_MDPS = 100_000  # in one cell
OWN_KEYS = {"envs": ("name", "label", "mdps"), "agents": ("name", "label")}  # all other keys are options


@dataclasses.dataclass(frozen=True)
class Entry:
    """One [[envs]] or [[agents]] table: what to build, and the values that each of its options takes."""

    name: Any  # a name; from Python, also an MDP or an agent
    label: str | None
    mdps: int | None
    grid: dict[str, list[Any]]

    @staticmethod
    def of(section: str, table: Any) -> "Entry":
        options = dict(table) if isinstance(table, Mapping) else {"name": table}
        name, label = options.pop("name", None), options.pop("label", None)
        if name is None:
            raise ValueError(
                f"each of the {section} needs a key 'name'; one has only {', '.join(table or ['nothing'])}"
            )
        if not isinstance(label, str | None):
            raise ValueError(f"a label must be text, not {label!r}")
        mdps = None
        if section == "envs" and "mdps" in options:
            mdps = checks.whole_number("mdps", options.pop("mdps"), most=MAX_MDPS)
        name, typed = specs.parse(name) if isinstance(name, str) else (name, {})
        if twice := typed.keys() & options.keys():
            raise ValueError(f"{name} is given {min(twice)} twice")
        grid = {key: [value] for key, value in typed.items()} | {k: _choices(k, v) for k, v in options.items()}
        return Entry(name, label, mdps, grid)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.grid.values()))

    def points(self) -> Iterator[dict[str, Any]]:
        """Every combination of the options' values."""
        return (dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values()))


@dataclasses.dataclass(frozen=True)
class Study:
    """Every environment x every agent x every number of episodes. An option given as a list is swept over."""

    envs: Sequence[Any]  # tables such as {"name": "garnet", "states": [5, 10], "mdps": 8}, names or MDPs
    agents: Sequence[Any]  # tables such as {"name": "ucbvi", "scale": [0.1, 0.01]}, names or agents
    episodes: int | Sequence[int]
    runs: int  # on each MDP
    seed: int = 0
    record: int = POINTS  # log-spaced episodes per curve
    title: str = "Study"
    slurm: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    home: Path = dataclasses.field(default_factory=Path.cwd)  # where MDP files and users' modules are looked for
    precision: str = "auto"  # or "float32" or "float64", for every cell
    leap: float | None = None  # the tolerance, to leap in every cell
    measures: Measures = ()  # to record beside regret
    tuning_runs: int | None = None  # on each MDP for every scale that a tuned cell tries; by default, as `tune` chooses

    def __post_init__(self) -> None:
        for name, least, most in (("runs", 1, MAX_RUNS), ("seed", 0, 2**64 - 1), ("record", 16, 10**6)):
            object.__setattr__(self, name, checks.whole_number(name, getattr(self, name), least, most))
        object.__setattr__(self, "leap", checked_tolerance(self.leap))
        if isinstance(self.measures, Iterator):  # it is read more than once
            object.__setattr__(self, "measures", list(self.measures))
        if self.tuning_runs is not None:
            object.__setattr__(self, "tuning_runs", checks.whole_number("tuning_runs", self.tuning_runs, most=MAX_RUNS))
        checks.one_of("precision", self.precision, PRECISIONS)
        if not isinstance(self.title, str):
            raise ValueError(f"title must be text, not {self.title!r}")
        if not isinstance(self.slurm, Mapping):
            raise ValueError("slurm must be a table: write [slurm]")
        envs, agents = (sum(entry.size for entry in self.entries(section)) for section in OWN_KEYS)
        if (cells := envs * agents * len(self.lengths)) > MAX_CELLS:
            raise ValueError(f"this study has {cells:,} cells; the limit is {MAX_CELLS:,}")

    @staticmethod
    def from_file(path: str | os.PathLike[str]) -> "Study":
        """Read a TOML file whose keys are this class's fields."""
        try:
            settings = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            for key in settings:
                checks.one_of("key", key, [field.name for field in dataclasses.fields(Study) if field.name != "home"])
            if absent := [key for key in ("episodes", "runs", "envs", "agents") if key not in settings]:
                raise ValueError(f"it lacks {' and '.join(absent)}; plain keys go above the first table")
            return Study(**{"title": Path(path).stem, **settings}, home=Path(path).absolute().parent)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from error

    @property
    def lengths(self) -> list[int]:
        """The numbers of episodes."""
        return [checked_episodes(n, self.leap) for n in _choices("episodes", self.episodes)]

    @property
    def measured(self) -> dict[str, Measure]:
        """The measures by name. Users' own are imported each time, since their file may have been edited."""
        return by_name(self.measures)

    @property
    def modules(self) -> set[str]:
        """The top-level modules of the code that it names by import path."""
        agents = self.entries("agents")
        measures = self.measures.values() if isinstance(self.measures, Mapping) else self.measures
        listed = measures if isinstance(measures, Iterable) and not isinstance(measures, str) else [measures]
        names = [entry.name for entry in agents] + [specs.parse(one)[0] for one in listed if isinstance(one, str)]
        paths = [name for name in names if isinstance(name, str) and "." in name]
        paths += [bonus for entry in agents for bonus in entry.grid.get("bonus", []) if isinstance(bonus, str)]
        for entry in self.entries("envs"):
            if isinstance(entry.name, str) and (gym := re.fullmatch(r"gym:(.+):.+", entry.name)):
                paths.append(gym[1])  # Gymnasium imports the module in an id such as my_envs:Maze-v0
        return {re.split("[.:]", path)[0] for path in paths}

    def job_options(self, device: str, measures: dict[str, Measure]) -> JobOptions:
        return JobOptions(self.leap, self.record, measures, device=device, precision=self.precision)

    def entries(self, section: str) -> list[Entry]:
        tables = getattr(self, section)
        if not isinstance(tables, list | tuple) or not tables:
            raise ValueError(f"{section} must be a list with at least one entry; in a file, write [[{section}]]")
        return [Entry.of(section, table) for table in tables]


def _choices(key: str, value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    choices = list(value) if isinstance(value, list | range) else [value]
    if not choices:
        raise ValueError(f"{key} is an empty list")
    return choices
