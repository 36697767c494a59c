"""A study as a Slurm job array, one shard per task. submitit writes the script, submits it and requeues."""

import dataclasses
import logging
import os
import shutil
from pathlib import Path
from typing import Any

from ucbvi_jax import checks
from ucbvi_jax.engine.runtime import hardware
from ucbvi_jax.mdp import MDP
from ucbvi_jax.studies import checkpoints, slurm_options
from ucbvi_jax.studies.bundles import shard_of
from ucbvi_jax.studies.dispatch import Runner
from ucbvi_jax.studies.imports import code_of
from ucbvi_jax.studies.provenance import current_origin
from ucbvi_jax.studies.store import Store
from ucbvi_jax.studies.study import Study
from ucbvi_jax.studies.sweeping import Sweep, as_study

REQUEUES = 20  # how often a task that reaches its time limit goes back into the queue


@dataclasses.dataclass(frozen=True)
class _Task:
    """What runs on a node."""

    study: Study
    identities: list[str]  # of the study's cells when it was submitted
    folder: Path
    device: str
    checkpoint_seconds: float

    def __call__(self, shard: str) -> None:
        log = logging.getLogger("ucbvi_jax")
        log.addHandler(logging.StreamHandler())
        log.setLevel(logging.INFO)
        with code_of(self.study):
            self._sweep(shard)

    def _sweep(self, shard: str) -> None:
        sweep = Sweep(self.study, Store(self.folder))
        if [work.cell.identity for work in sweep.works] != self.identities:
            raise ValueError("an agent's code or an MDP is not what it was when the study was submitted: submit again")
        runner = self._runner(sweep, shard)
        sweep.match(runner.origin)
        if not (status := sweep.run(runner, shard, progress=False)).complete:
            raise RuntimeError(f"shard {shard}: {status}")

    def _runner(self, sweep: Sweep, shard: str) -> Runner:
        """If the node lacks its device, the shard's cells fail, so that `status` gives the reason."""
        try:
            return Runner(self.study, sweep.store, self.device, self.checkpoint_seconds)
        except ValueError as error:
            sweep.match(current_origin("gpu"))
            for work in shard_of(sweep.works, shard):
                if work.stored < work.cell.runs:
                    sweep.store.record_failure(work.cell, error)
            raise

    def checkpoint(self, shard: str) -> Any:
        """submitit calls this at the time limit. The progress is on disk, so the same call goes on from there."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, shard)


def submit(
    study: Study | str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    device: str = "auto",
    checkpoint_seconds: float = checkpoints.SECONDS,
) -> list[str]:
    """Queue the shards that have unfinished cells, with the study's `slurm` options. Returns their job ids at once.

    The arguments are those of `sweep`. If the options ask for a GPU, "auto" means "gpu" unless the study leaps.
    """
    study, store = as_study(study), Store(Path(folder).absolute())
    checks.one_of("device", device, hardware.DEVICES)
    seconds = checks.number("checkpoint_seconds", checkpoint_seconds)
    parameters, count = slurm_options.parameters(study.slurm), slurm_options.shard_count(study.slurm)
    slurm_options.check_folder(store.folder)
    device = hardware.device_for(device, study.leap)
    if device == "auto" and slurm_options.asks_for_gpu(parameters):
        device = "gpu"
    if any(isinstance(entry.name, MDP) for entry in study.entries("envs")):
        raise ValueError("for Slurm, give each environment as a name or a file, not as an MDP object")
    executor = _executor(store.folder / "slurm", parameters)
    with code_of(study):
        sweep = Sweep(study, store)
    origin = current_origin("gpu" if device == "gpu" else "cpu")
    sweep.match(origin)
    sweep.write_index(origin)
    shards = [f"{index + 1}/{count}" for index in range(min(count, len(sweep.works)))]
    unfinished = [shard for shard in shards if any(w.stored < w.cell.runs for w in shard_of(sweep.works, shard))]
    task = _Task(study, [work.cell.identity for work in sweep.works], store.folder, device, seconds)
    try:
        return [job.job_id for job in executor.map_array(task, unfinished)] if unfinished else []
    except RuntimeError as error:
        raise ValueError(f"Slurm refused the job: {error}") from error


def _executor(logs: Path, options: dict[str, Any]) -> Any:
    try:
        import submitit
    except ImportError as error:
        raise ValueError('Slurm needs submitit: install ucbvi-jax with the extra "slurm"') from error
    if not (shutil.which("sbatch") and shutil.which("srun")):
        raise ValueError("there is no sbatch or srun here; under another scheduler, use shards")
    executor = submitit.SlurmExecutor(logs, max_num_timeout=REQUEUES)
    executor.update_parameters(**options)
    return executor
