"""Dividing a study among shards, and joining its cells into jobs. Neither changes a result on the CPU."""

import collections
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ucbvi_jax.engine import Cell, Job
from ucbvi_jax.engine.sizing.block_size import rounding_depends_on_neighbours
from ucbvi_jax.studies.planning import Work
from ucbvi_jax.studies.study import Study

# Runs in a bundle: enough to fill the machine's blocks, and few enough that results appear as the sweep goes.
BUNDLE_RUNS = {"cpu": 256, "gpu": 2**18}
BUNDLE_PAIRS = 10**7  # bounds the memory of a bundle's MDPs


class Bundle(NamedTuple):
    """Some runs of cells that go to the engine together."""

    works: list[Work]
    runs: range

    @property
    def keys(self) -> list[str]:
        return [work.cell.key for work in self.works]

    @property
    def size(self) -> int:
        """Episodes, summed over runs."""
        return len(self.runs) * sum(work.cell.mdps * work.cell.episodes for work in self.works)

    def job(self, study: Study, device: str, cores: int | None = None) -> Job:
        for work in self.works:
            if work.error:
                raise work.error
        mdps = {problem: problem.mdps() for problem in {work.problem for work in self.works}}
        cells = [Cell(mdp, work.agent, place) for work in self.works for place, mdp in enumerate(mdps[work.problem])]
        options, episodes = study.job_options(device, self.works[0].measures), self.works[0].cell.episodes
        return Job(cells, episodes, len(self.runs), study.seed, options, first_run=self.runs.start, cores=cores)

    def apart(self) -> list["Bundle"]:
        """A bundle for each cell, to find out which one fails. A single cell cannot be taken apart."""
        return [Bundle([work], self.runs) for work in self.works] if len(self.works) > 1 else []


def shard_of(works: Sequence[Work], shard: str) -> list[Work]:
    """The cells of shard "i/n". They are dealt out by size, so that shards take about as long as each other."""
    match = re.fullmatch(r"(\d+)/(\d+)", str(shard))
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f"shard must be i/n with i from 1 to n, such as 2/3, not {shard!r}")
    distinct = {work.cell.identity: work for work in works}
    by_size = sorted(
        distinct.values(), key=lambda work: (work.cell.tuned, _pairs(work) * work.cell.episodes, work.cell.agent)
    )
    chosen = {work.cell.identity for work in by_size[int(match[1]) - 1 :: int(match[2])]}
    return [work for identity, work in distinct.items() if identity in chosen]


def bundles(works: Sequence[Work], platform: str) -> Iterator[Bundle]:
    """The bundles that hold the runs which are not stored yet. A cell that is to be tuned has one to itself."""
    for group in _groups([work for work in works if work.stored < work.cell.runs], platform):
        parts: dict[tuple[range, Any], list[Work]] = collections.defaultdict(list)
        for work in group:
            runs = range(work.stored, work.cell.runs)
            company = _company(work) if rounding_depends_on_neighbours(len(runs), platform) else None
            parts[runs, work.cell.key if work.effort else company].append(work)
        yield from (Bundle(part, runs) for (runs, _), part in parts.items())


def _groups(works: Sequence[Work], platform: str) -> Iterator[list[Work]]:
    """Cells of one size and program. They follow each other, so it is compiled once."""
    families = collections.defaultdict(list)
    for work in works:
        families[work.cell.sizes, work.programs, work.cell.episodes, work.cell.mdps].append(work)
    for family in families.values():
        first = family[0]
        count = max(1, min(BUNDLE_RUNS[platform] // (first.cell.mdps * first.cell.runs), BUNDLE_PAIRS // _pairs(first)))
        yield from (family[start : start + count] for start in range(0, len(family), count))


def _company(work: Work) -> Any:
    """Small cells share a job only when that cannot change their floating-point results: on one and the same MDP."""
    return work.problem if work.cell.mdps == 1 else work.cell.key


def _pairs(work: Work) -> int:
    return math.prod(work.cell.sizes) * work.cell.mdps
