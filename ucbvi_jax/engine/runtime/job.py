"""A job: checking it, and running its blocks on all cores or devices."""

import concurrent.futures
import dataclasses
import itertools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ucbvi_jax import checks, ulimits
from ucbvi_jax.agents import Agent
from ucbvi_jax.engine.kernel import mdp_tables
from ucbvi_jax.engine.kernel.config import KernelConfig
from ucbvi_jax.engine.kernel.device_mdp import DeviceMDP
from ucbvi_jax.engine.kernel.jax_settings import engine_settings
from ucbvi_jax.engine.kernel.loop import Inputs, Observer, Streams
from ucbvi_jax.engine.kernel.measuring import Measuring
from ucbvi_jax.engine.runtime import hardware
from ucbvi_jax.engine.runtime.advancing import BlockRun, Listener
from ucbvi_jax.engine.runtime.blocks import Block, Cell, cut, measured_entries
from ucbvi_jax.engine.runtime.gathering import Gathered, Played
from ucbvi_jax.engine.runtime.leaping import LeapRun
from ucbvi_jax.engine.runtime.options import (
    MAX_RUNS,
    JobOptions,
    checked_episodes,
    checked_seed,
    checked_tolerance,
    recorded_episodes,
    require_leaps,
)
from ucbvi_jax.engine.runtime.saving import Checkpoints, Saver
from ucbvi_jax.engine.sizing import block_size
from ucbvi_jax.engine.sizing.block_size import Demand
from ucbvi_jax.engine.sizing.precision import PRECISIONS, require_values
from ucbvi_jax.mdp import MDP
from ucbvi_jax.measures import by_name


class Job:
    """Some runs of some cells. Making one checks the settings and the memory, and allocates nothing large.

    Further keywords change the `options`. `cores` is how many its blocks should keep busy, if other jobs run beside it.
    """

    def __init__(
        self,
        cells: Sequence[Cell],
        episodes: int,
        runs: int,
        seed: int = 0,
        options: JobOptions | None = None,
        *,
        observer: Observer | None = None,
        context: Any = None,
        cores: int | None = None,
        **changes: Any,
    ) -> None:
        hardware.refuse_forked_process()
        options = dataclasses.replace(options or JobOptions(), **changes)
        checks.one_of("precision", options.precision, PRECISIONS)
        for mdp, agent, _ in cells:
            if not isinstance(mdp, MDP):
                way = "ucbvi_jax.pure.run takes Tables" if hasattr(mdp, "P") else "see MDP.from_arrays"
                raise ValueError(f"expected an MDP, not {type(mdp).__name__}: {way}")
            if not isinstance(agent, Agent):
                raise ValueError(f"expected an agent such as UCBVI(), not {agent!r}")
        checks.refuse_traced("the agent", list({id(agent): agent for _, agent, _ in cells}.values()))
        self.cells, self.observer, self.context = cells, observer, context
        self.leap, self.seed = checked_tolerance(options.leap), checked_seed(seed)
        self.episodes = checked_episodes(episodes, self.leap, max((mdp.horizon for mdp, _, _ in cells), default=1))
        first_run = checks.whole_number("first_run", options.first_run, least=0, most=MAX_RUNS)
        self.runs = range(first_run, first_run + checks.whole_number("runs", runs, most=MAX_RUNS))
        self.points, self.measures = recorded_episodes(options.record, self.episodes), by_name(options.measures)
        if self.leap:
            require_leaps([agent for _, agent, _ in cells], self.measures.values())
        self.devices = hardware.find_devices(hardware.device_for(options.device, self.leap))
        measured = measured_entries(cells, self.measuring, bool(self.leap))
        self.result_bytes = 8 * len(cells) * len(self.runs) * (len(self.points) + measured + 4)
        if 2 * self.result_bytes > (free := hardware.free_host_bytes()):
            needed, free_size = checks.readable_bytes(2 * self.result_bytes), checks.readable_bytes(free)
            raise ValueError(
                f"the results need {needed}, and {free_size} are free{ulimits.note()}: "
                "use fewer runs, recorded points or measures"
            )
        # Users' observers and measures may sum an axis, which rounds by the size of the block.
        any_size = observer is None and all(measure.built_in for measure in self.measures.values())
        runs_per_core = len(cells) * len(self.runs) / (cores or hardware.cores()) if any_size else None
        demand = Demand(self.episodes, [], runs_per_core, len(self.devices), observed=observer is not None)
        self.blocks = cut(cells, self.runs, self.devices, options, demand, measured)
        self.precisions = {int(i): block.config.precision for block in self.blocks for i in np.unique(block.cells)}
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
    ) -> Played:
        """Play all the runs. What it returns unpacks as `regret, capped`, and also has the `measures`.

        `progress` hears of newly finished episodes. `listener(block, first episode, record)` gets every episode's
        record, (episodes, ..., runs), in order within a block. Both are called from worker threads.
        """
        gathered, blocks = Gathered(self.cells, self.runs, self.points, self.measures), self.blocks
        if checkpoints:  # the runs of a block advance together, so they must start from the same episode
            blocks = [part for block in blocks for part in block.split(checkpoints.progress(block))]
        saver = Saver(checkpoints, self.cells, self.measuring) if checkpoints else None
        stop, waiting, lock, token = threading.Event(), iter(blocks), threading.Lock(), object()
        tables = {device: _LatestTables(device) for device in self.devices}

        def finish(block: Block, device: Any, spare: list[Any]) -> None:
            with lock:
                inputs = jax.device_put(self.inputs(block, tables[device]), device)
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
                with engine_settings(block.config.precision):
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
        return gathered.played

    def inputs(self, block: Block, tables_of: Callable[[Sequence[MDP], KernelConfig], DeviceMDP]) -> Inputs:
        indices, owner = np.unique(block.cells, return_inverse=True)
        cells = [self.cells[index] for index in indices]
        real = block.config.precision
        agent = jax.tree.map(lambda *x: np.stack(x, -1).astype(real)[..., owner], *(c.agent for c in cells))
        mdps = tuple(cells[i].mdp for i in owner) if block.config.mixed else (cells[0].mdp,)
        return Inputs(
            agent,
            tables_of(mdps, block.config),
            Streams.of(
                np.array(divmod(self.seed, 2**32), np.uint32),
                np.array([cell.place for cell in cells])[owner],
                block.numbers,
            ),
            episodes=np.int64(self.episodes),
            context=self.context,
            tolerance=self.leap and np.float64(self.leap),
            measuring=self.measuring,
        )


class _LatestTables:
    """A device's copy of an MDP's tables. Blocks of one MDP follow each other, so only the latest is kept."""

    def __init__(self, device: Any) -> None:
        self._device = device
        self._kept: dict[Any, DeviceMDP] = {}

    def __call__(self, mdps: Sequence[MDP], config: KernelConfig) -> DeviceMDP:
        if (mdps, config) not in self._kept:
            self._kept.clear()  # first, since two may not fit
            self._kept[mdps, config] = jax.device_put(mdp_tables.on_host(mdps, config), self._device)
        return self._kept[mdps, config]
