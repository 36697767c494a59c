"""A job: checking it, and running its blocks on all cores or devices."""

import concurrent.futures
import itertools
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from ucbvi_jax import checks, ulimits
from ucbvi_jax.agents import Agent
from ucbvi_jax.engine.kernel.config import Blueprint
from ucbvi_jax.engine.kernel.device_mdp import World
from ucbvi_jax.engine.kernel.jax_settings import engine_settings, refuse_forked_process
from ucbvi_jax.engine.kernel.loop import Inputs, Observer, Streams
from ucbvi_jax.engine.kernel.measuring import Measuring
from ucbvi_jax.engine.runtime import hardware
from ucbvi_jax.engine.runtime.advancing import BlockRun, Listener
from ucbvi_jax.engine.runtime.blocks import Block, Cell, Request, cut
from ucbvi_jax.engine.runtime.gathering import Gathered
from ucbvi_jax.engine.runtime.leaping import LeapRun
from ucbvi_jax.engine.runtime.saving import Checkpoints, Saver
from ucbvi_jax.engine.sizing import block_size, memory
from ucbvi_jax.engine.sizing.precision import PRECISIONS, require_values
from ucbvi_jax.mdp import MDP
from ucbvi_jax.measures import Measure, by_name
from ucbvi_jax.results import POINTS

MAX_EPISODES = 2 * 10**9
MAX_STEPS = 10**15  # N x H, when leaping; float64 counts whole numbers up to 9e15
TOLERANCE, MAX_TOLERANCE = 0.01, 0.1  # of leaps: the usual one, and the largest
MAX_RUNS = 10**8


class Job:
    """Some runs of some cells. Making one checks the settings and the memory, and allocates nothing large.

    `cores` is how many its blocks should keep busy, if other jobs run beside it.
    """

    def __init__(
        self,
        cells: Sequence[Cell],
        episodes: int,
        runs: int,
        seed: int = 0,
        *,
        first_run: int = 0,
        record: int | Sequence[int] = POINTS,
        device: str = "auto",
        precision: str = "auto",
        leap: float | None = None,
        measures: Any = (),
        layout: str | None = None,
        observer: Observer | None = None,
        context: Any = None,
        cores: int | None = None,
    ) -> None:
        refuse_forked_process()
        checks.one_of("precision", precision, PRECISIONS)
        for mdp, agent, _ in cells:
            if not isinstance(mdp, MDP):
                raise ValueError(f"expected an MDP, not {type(mdp).__name__}: see MDP.from_arrays")
            if not isinstance(agent, Agent):
                raise ValueError(f"expected an agent such as UCBVI(), not {agent!r}")
        self.cells, self.observer, self.context = cells, observer, context
        self.leap = checked_tolerance(leap)
        self.episodes = checked_episodes(episodes, self.leap, max((mdp.horizon for mdp, _, _ in cells), default=1))
        self.seed = checked_seed(seed)
        first_run = checks.whole_number("first_run", first_run, least=0, most=MAX_RUNS)
        self.runs = range(first_run, first_run + checks.whole_number("runs", runs, most=MAX_RUNS))
        self.points = recorded_episodes(record, self.episodes)
        self.measures = by_name(measures)
        if self.leap:
            require_leaps([agent for _, agent, _ in cells], self.measures.values())
        self.devices = hardware.find_devices(hardware.device_for(device, self.leap))
        per_point = memory.measured_entries(cells, tuple(self.measures.values()), bool(self.leap))
        self.result_bytes = 8 * len(cells) * len(self.runs) * (len(self.points) * (1 + per_point) + 4)
        self.measured: list[dict[str, np.ndarray]] = []  # for each cell, once the job has run
        if 2 * self.result_bytes > (free := hardware.free_host_bytes()):
            needed, free_size = checks.readable_bytes(2 * self.result_bytes), checks.readable_bytes(free)
            raise ValueError(
                f"the results need {needed}, and {free_size} are free{ulimits.note()}: "
                "use fewer runs, recorded points or measures"
            )
        # Users' observers and measures may sum an axis, which rounds by the width of the block.
        may_narrow = observer is None and all(measure.built_in for measure in self.measures.values())
        runs_per_core = len(cells) * len(self.runs) / (cores or hardware.cores()) if may_narrow else None
        entries = len(self.points) * per_point
        request = Request(
            self.episodes, layout, precision, observer is not None, bool(self.leap), entries, runs_per_core
        )
        self.blocks = cut(cells, self.runs, self.devices, request)
        self.precisions = {int(i): block.blueprint.precision for block in self.blocks for i in np.unique(block.cells)}
        for name in (name for name, measure in self.measures.items() if measure.reads_values):
            for index, chosen in self.precisions.items():
                require_values(cells[index].mdp, chosen, name)
        self.workers = min(len(self.devices), len(self.blocks))
        if self.devices[0].platform == "cpu":
            fitting = max(1, (free - self.result_bytes) // max(block.bytes for block in self.blocks))
            self.workers = min(block_size.threads(len(self.blocks), max(hardware.cores(), len(self.devices))), fitting)

    @property
    def bytes(self) -> int:
        """An estimate of the most memory in use at once."""
        return self.workers * max(block.bytes for block in self.blocks) + self.result_bytes

    @property
    def measuring(self) -> Measuring | None:
        return Measuring.of(self.measures.values(), self.points)

    @property
    def size(self) -> int:
        """Episodes, summed over runs."""
        return len(self.cells) * len(self.runs) * self.episodes

    @hardware.explaining_lack_of_memory()
    def run(
        self,
        progress: Callable[[int], None] = lambda episodes: None,
        checkpoints: Checkpoints | None = None,
        listener: Listener | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Cumulative regret (cells, runs, points) in the user's units, and which runs (cells, runs) stayed at the cap.

        `progress` hears of newly finished episodes. `listener(block, first episode, record)` gets every episode's
        record, (episodes, ..., runs), in order within a block. Both are called from worker threads.
        """
        gathered, blocks = Gathered(self.cells, self.runs, self.points, self.measures), self.blocks
        if checkpoints:  # the runs of a block advance together, so they must start from the same episode
            blocks = [part for block in blocks for part in block.split(checkpoints.progress(block))]
        saver = Saver(checkpoints, self.cells, self.measuring) if checkpoints else None
        stop, waiting, lock, token = threading.Event(), iter(blocks), threading.Lock(), object()
        worlds = {device: _LatestWorld(device) for device in self.devices}

        def finish(block: Block, device: Any, spare: list[Any]) -> None:
            with lock:
                inputs = jax.device_put(self.inputs(block, worlds[device]), device)
            run = (LeapRun if self.leap else BlockRun)(block, inputs, self.observer, self.points, token)
            for count in run.advance(saver, listener, spare):
                progress(count * block.used)
                if stop.is_set():
                    return
            gathered.add(run)

        def work(device: Any) -> None:
            spare: list[Any] = []
            while not stop.is_set():
                with lock:
                    block = next(waiting, None)
                if block is None:
                    return
                with engine_settings(block.blueprint.precision):
                    finish(block, device, spare)

        pool = concurrent.futures.ThreadPoolExecutor(self.workers)
        try:
            pending = {pool.submit(work, d) for d in itertools.islice(itertools.cycle(self.devices), self.workers)}
            while pending:
                # The timeout lets Ctrl-C through on every operating system.
                done, pending = concurrent.futures.wait(pending, 0.2, concurrent.futures.FIRST_EXCEPTION)
                for future in done:
                    future.result()
        finally:
            stop.set()
            pool.shutdown(wait=False)
        self.measured = gathered.measures
        return gathered.regret, gathered.capped

    def inputs(self, block: Block, world: Callable[[Sequence[MDP], Blueprint], World]) -> Inputs:
        indices, owner = np.unique(block.cells, return_inverse=True)
        cells = [self.cells[index] for index in indices]
        real = block.blueprint.precision
        agent = jax.tree.map(lambda *x: np.stack(x, -1).astype(real)[..., owner], *(c.agent for c in cells))
        mdps = tuple(cells[i].mdp for i in owner) if block.blueprint.mixed else (cells[0].mdp,)
        return Inputs(
            agent,
            world(mdps, block.blueprint),
            Streams.of(self.seed, np.array([cell.place for cell in cells])[owner], block.numbers),
            episodes=np.int64(self.episodes),
            context=self.context,
            tolerance=self.leap and np.float64(self.leap),
            measuring=self.measuring,
        )


class _LatestWorld:
    """A device's copy of `World.of`. Blocks of one MDP follow each other, so only the latest is worth keeping."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._kept: dict[Any, World] = {}

    def __call__(self, mdps: Sequence[MDP], blueprint: Blueprint) -> World:
        if (mdps, blueprint) not in self._kept:
            self._kept.clear()  # first, since two may not fit
            self._kept[mdps, blueprint] = jax.device_put(World.of(mdps, blueprint), self._device)
        return self._kept[mdps, blueprint]


def checked_seed(seed: Any) -> int:
    return checks.whole_number("seed", seed, least=0, most=2**64 - 1)


def checked_tolerance(leap: Any) -> float | None:
    """None stands for exact simulation."""
    if isinstance(leap, bool):
        raise ValueError(f"leap is a tolerance such as 0.01, or None for exact simulation, not {leap}")
    return None if leap is None else checks.number("leap", leap, most=MAX_TOLERANCE, above=True)


def require_leaps(agents: Iterable[Agent], measures: Iterable[Measure] = ()) -> None:
    """Refuse those that declare that they cannot leap."""
    reasons = [f"{type(agent).__name__} cannot leap: {agent.why_no_leaps}" for agent in agents if agent.why_no_leaps]
    reasons += [measure.why_no_leaps for measure in measures if measure.why_no_leaps]
    if reasons:
        raise ValueError(f"{reasons[0]}. Simulate it without `leap`")


def checked_episodes(episodes: Any, leap: float | None, horizon: int = 1) -> int:
    count = checks.whole_number("episodes", episodes)
    if leap is None and count > MAX_EPISODES:
        raise ValueError(f"episodes must be at most {MAX_EPISODES:,} unless they are leapt: pass leap=0.01")
    if count * horizon > MAX_STEPS:
        raise ValueError(f"episodes must be at most {MAX_STEPS // horizon:,}, which is 10^15 steps")
    return count


def recorded_episodes(record: Any, episodes: int) -> np.ndarray:
    """`record` is how many log-spaced episodes to record, or the episodes themselves."""
    if np.ndim(record) == 0:
        points = np.geomspace(1, episodes, checks.whole_number("record", record, least=2, most=10**7)).round()
    else:
        points = np.array([checks.whole_number("a recorded episode", n, most=episodes) for n in record])
    return np.unique(np.append(points, episodes)).astype(np.int64)
