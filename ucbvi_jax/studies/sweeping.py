"""Sweeping a study, and looking ahead at what that would take."""

import dataclasses
import logging
import os

from ucbvi_jax.engine.runtime import hardware
from ucbvi_jax.studies import checkpoints, reuse
from ucbvi_jax.studies.bundles import bundles, shard_of
from ucbvi_jax.studies.cells import Status, StudyCell, mdp_notes
from ucbvi_jax.studies.dispatch import Runner
from ucbvi_jax.studies.imports import code_of
from ucbvi_jax.studies.planning import plan
from ucbvi_jax.studies.provenance import Origin
from ucbvi_jax.studies.store import Store, cause
from ucbvi_jax.studies.study import MAX_MDPS, Study

log = logging.getLogger(__name__)


def sweep(
    study: Study | str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    shard: str = "1/1",
    device: str = "auto",
    checkpoint_seconds: float = checkpoints.SECONDS,
    progress: bool = True,
) -> Status:
    """Run whatever a folder lacks of a study, and return the status of this shard's cells.

    Args:
        study: a `Study`, or the path of its TOML file.
        folder: where the results are kept.
        shard: "i/n" runs part i of n, counted from 1.
        device: "auto", "cpu" or "gpu".
        checkpoint_seconds: the time between checkpoints inside a long cell.
        progress: False hides the bar.
    """
    study, store = as_study(study), Store(folder)
    shard_of([], shard)  # refuses a bad one before anything is written
    with code_of(study):
        runner, whole = Runner(study, store, device, checkpoint_seconds), Sweep(study, store)
        whole.match(runner.origin)
        whole.write_index(runner.origin)
        return whole.run(runner, shard, progress)


def preview(
    study: Study | str | os.PathLike[str],
    shard: str = "1/1",
    device: str = "auto",
    folder: str | os.PathLike[str] | None = None,
) -> list[tuple[StudyCell, int | str]]:
    """Each cell, with the bytes of memory that its job needs or the reason why it cannot run. Writes nothing.

    The arguments are those of `sweep`. A `folder` matters only if version 0.1 began it, since it keeps its MDPs.
    """
    study = as_study(study)
    needs: dict[str, int | str] = {}
    with code_of(study):
        works = shard_of(plan(study, _seed_stride(Store(folder)) if folder else MAX_MDPS), shard)
        _warn(mdp_notes([work.cell for work in works]))
        waiting = list(bundles(works, hardware.find_devices(hardware.device_for(device, study.leap))[0].platform))
        for bundle in waiting:
            try:
                needs |= dict.fromkeys(bundle.keys, bundle.job(study, device).bytes)
            except Exception as error:  # a user's agent can raise anything
                needs |= dict.fromkeys(bundle.keys, cause(error))
                waiting += bundle.apart()
    return [(work.cell, needs[work.cell.key]) for work in works]


class Sweep:
    """A study in a folder. Making one plans its cells, and writes nothing. Make and run it within `code_of`."""

    def __init__(self, study: Study, store: Store) -> None:
        self.study, self.store, self.seed_stride = study, store, _seed_stride(store)
        self._planned = self.works = plan(study, self.seed_stride)
        _warn(mdp_notes(self.cells))

    @property
    def cells(self) -> list[StudyCell]:
        return [work.cell for work in self.works]

    def match(self, origin: Origin) -> None:
        """Give the works the results that the folder has for them."""
        self.store.check_index()
        self.works = reuse.match(self._planned, self.store, origin)

    def write_index(self, origin: Origin) -> None:
        self.store.write_index(self.study.title, self.cells, origin.versions, self.seed_stride)

    def run(self, runner: Runner, shard: str, progress: bool) -> Status:
        """Run one shard, and return the status of its cells."""
        own = shard_of(self.works, shard)
        runner.run(own, progress)
        self._reconcile(runner.origin)
        status = self.store.survey(self.study.title, self.cells)
        _warn(status.cautions)
        # A crash just after a result was saved, or a second process on the same cell, leaves checkpoints behind.
        for outcome in status.outcomes:
            if outcome.state == "done":
                checkpoints.remove_if_stored(self.store.folder, outcome.cell)
        if status.complete:
            checkpoints.remove_if_empty(self.store.folder)
        identities = {work.cell.identity for work in own}
        return dataclasses.replace(status, outcomes=[one for one in status.outcomes if one.cell.identity in identities])

    def _reconcile(self, origin: Origin) -> None:
        """A shard of another origin may have listed the same cells under keys of its own. List the results of both."""
        index = self.store.current_index()
        if not index or [(str(cell), cell.runs) for cell in index.cells] != [(str(c), c.runs) for c in self.cells]:
            return  # the folder holds another study by now
        if index.versions == origin.versions:
            if [cell.identity for cell in index.cells] != [cell.identity for cell in self.cells]:
                return
            if [cell.key for cell in index.cells] == [cell.key for cell in self.cells]:
                return
        self.match(origin)
        self.write_index(origin)


def as_study(study: Study | str | os.PathLike[str]) -> Study:
    return study if isinstance(study, Study) else Study.from_file(study)


def _seed_stride(store: Store) -> int:
    """A folder keeps the one that it began with. In a new one, different seeds never give the same MDP."""
    index = store.current_index() or next(iter(store.history()), None)
    return index.seed_stride if index else MAX_MDPS


def _warn(notes: list[str]) -> None:
    for note in notes:
        log.warning("%s", note)
