"""Running bundles into a folder, several at once if one leaves cores idle."""

import collections
import concurrent.futures
import dataclasses
import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from ucbvi_jax import checks
from ucbvi_jax.analysis.comparing.search import Choice
from ucbvi_jax.engine import Job
from ucbvi_jax.engine.runtime import hardware, programs
from ucbvi_jax.engine.runtime.progress import progress_bar
from ucbvi_jax.results import Result, with_runs
from ucbvi_jax.simulation import assemble
from ucbvi_jax.studies import checkpoints, identity, provenance, tuned
from ucbvi_jax.studies.bundles import Bundle, bundles
from ucbvi_jax.studies.cells import StudyCell
from ucbvi_jax.studies.planning import Work
from ucbvi_jax.studies.store import Store, stored_runs
from ucbvi_jax.studies.study import Study

log = logging.getLogger(__name__)

THREADS_PER_CORE = 3  # a job that is compiling uses one core, however many threads it has


class Runner:
    def __init__(self, study: Study, store: Store, device: str, checkpoint_seconds: float) -> None:
        self.study, self.store, self.device = study, store, device
        self.checkpoint_seconds = checks.number("checkpoint_seconds", checkpoint_seconds)
        devices = hardware.find_devices(hardware.device_for(device, study.leap))
        self.platform = devices[0].platform
        self.slots = max(hardware.cores(), len(devices)) if self.platform == "cpu" else 1
        self.origin = provenance.current_origin(self.platform)
        self.measure_names = list(study.measured)  # in the user's order, which the columns of results follow
        self.stop = threading.Event()

    def run(self, works: Sequence[Work], progress: bool) -> None:
        """Run what they lack. A cell that fails is recorded and the rest go on. Failing to write stops them all."""
        waiting = list(bundles(works, self.platform))
        programs.forget_traces()  # what runs must be the code that was just hashed
        pool = concurrent.futures.ThreadPoolExecutor(self.slots)
        try:
            with progress_bar("sweeping", sum(bundle.size for bundle in waiting), progress) as advance:
                self._dispatch(collections.deque(waiting), pool, advance)
        finally:
            self.stop.set()
            pool.shutdown(wait=False)

    def _dispatch(
        self, queue: collections.deque[Bundle], pool: concurrent.futures.Executor, advance: Callable[[int], None]
    ) -> None:
        running: dict[concurrent.futures.Future[list[Bundle]], Job] = {}
        memory, cores = hardware.free_host_bytes(), math.ceil(self.slots / max(len(queue), 1))

        def collect() -> None:
            # The timeout lets Ctrl-C through on every operating system.
            for future in concurrent.futures.wait(running, 0.2, concurrent.futures.FIRST_COMPLETED).done:
                del running[future]
                queue.extendleft(future.result())

        while queue or running:
            threads = sum(job.workers for job in running.values())
            if not queue or len(running) >= self.slots or threads >= THREADS_PER_CORE * self.slots:
                collect()
                continue
            bundle = queue.popleft()
            try:
                job = bundle.job(self.study, self.device, cores)
            except Exception as error:  # a user's agent can raise anything
                if running:  # it may only lack the memory that the others hold
                    queue.appendleft(bundle)
                    while running:
                        collect()
                else:
                    queue.extendleft(self._failed(bundle, error))
                continue
            while running and job.bytes + sum(other.bytes for other in running.values()) > memory:
                collect()
            running[pool.submit(self._run, bundle, job, advance)] = job

    def _run(self, bundle: Bundle, job: Job, advance: Callable[[int], None]) -> list[Bundle]:
        """Simulate and save a bundle. Returns the bundles to try in its place if it fails."""
        works, began, counted, choice = bundle.works, time.monotonic(), [], None

        def heard(episodes: int) -> None:
            if self.stop.is_set():
                raise concurrent.futures.CancelledError
            counted.append(episodes)
            advance(episodes)

        def simulate(job: Job, cells: Sequence[StudyCell], progress: Callable[[int], None] = lambda _: heard(0)) -> Any:
            identity.require_unchanged(job, bundle.works[0].programs)
            saved = checkpoints.CheckpointFolder(self.store.folder, cells, self.origin, self.checkpoint_seconds, began)
            return job.run(progress, saved)

        try:
            if works[0].effort:
                choice = self._choose(works[0], job, simulate)
                works = [tuned.at_scale(works[0], choice.scale)]
                job = Bundle(works, bundle.runs).job(self.study, self.device)
            played = simulate(job, [work.cell for work in works], heard)
        except Exception as error:  # a user's agent can raise anything
            if self.stop.is_set():
                return []
            retries = self._failed(bundle, error)
            advance((0 if retries else bundle.size) - sum(counted))
            return retries
        counts = [work.cell.mdps for work in works]
        results = assemble(job, played, counts, mdp_axis=counts[0] > 1)
        for work, result in zip(bundle.works, results, strict=True):
            self._save(work.cell, choice.noted_in(result) if choice else result)
        return []

    def _choose(self, work: Work, job: Job, simulate: tuned.Simulate) -> Choice:
        """Runs that are added to stored ones must have their scale."""
        if work.stored and (stored := self.store.read_sound(work.cell)):
            return Choice(**stored.settings["tuning"])
        log.info("tuning: %s", work.cell)
        return tuned.search(work, [cell.mdp for cell in job.cells], self.study, self.device, simulate)

    def _save(self, cell: StudyCell, new: Result) -> None:
        """Put new runs after the stored ones. Another process may have stored some of the same meanwhile."""
        old, first = self.store.read_sound(cell, tables=True), new.settings["first_run"]
        if stored_runs(old) >= cell.runs:
            return
        if first and not (old and stored_runs(old) >= first and provenance.origin_of(old) == self.origin):
            self.store.record_failure(cell, ValueError("its earlier runs were lost during the sweep; sweep again"))
            return
        whole = with_runs([(old, slice(first)), (new, slice(None))]) if old and first else new
        listed = {name: whole.measures[name] for name in self.measure_names}
        whole = dataclasses.replace(whole, settings=new.settings | {"first_run": 0, "key": cell.key}, measures=listed)
        whole.save(self.store.result_path(cell))
        self.store.failure_path(cell).unlink(missing_ok=True)
        checkpoints.remove_if_stored(self.store.folder, cell)
        log.info("done: %s", cell)

    def _failed(self, bundle: Bundle, error: Exception) -> list[Bundle]:
        if len(bundle.works) == 1:
            self.store.record_failure(bundle.works[0].cell, error)
        return bundle.apart()
