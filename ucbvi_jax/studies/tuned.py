"""Choosing the scale of a cell that asks for `scale = "tune"`."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ucbvi_jax.analysis.comparing.search import Choice, choose_scale, tuning_seed
from ucbvi_jax.engine import Cell, Job
from ucbvi_jax.mdp import MDP
from ucbvi_jax.studies.cells import StudyCell
from ucbvi_jax.studies.checkpoints import TRIAL
from ucbvi_jax.studies.planning import Work
from ucbvi_jax.studies.study import Study

# Runs a job under the checkpoints of these cells, and returns what `Job.run` does.
Simulate = Callable[[Job, Sequence[StudyCell]], tuple[np.ndarray, np.ndarray]]


def search(work: Work, mdps: Sequence[MDP], study: Study, device: str, simulate: Simulate) -> Choice:
    """Tune as `tune` does. After an interruption the same steps are taken again, and find their runs in checkpoints."""
    assert work.effort
    # Tuning does not use the measures, but they are part of the program by which the cell is known.
    episodes, options = work.cell.episodes, study.job_options(device, work.measures)

    def trial(scales: Sequence[float], runs: range) -> np.ndarray:
        agents = [work.agent.with_scale(scale) for scale in scales]
        cells = [Cell(mdp, agent, place) for agent in agents for place, mdp in enumerate(mdps)]
        job = Job(cells, episodes, len(runs), tuning_seed(study.seed), options, first_run=runs.start, record=[episodes])
        regret, _ = simulate(job, [_part(work.cell, f"{TRIAL}{scale}") for scale in scales])
        return regret.reshape(len(scales), len(mdps), len(runs))

    return choose_scale(mdps, work.agent, episodes, work.effort, trial)


def at_scale(work: Work, scale: float) -> Work:
    """The work that is left once the scale is known."""
    return work._replace(agent=work.agent.with_scale(scale), cell=_part(work.cell, f"at-{scale}"))


def _part(cell: StudyCell, name: str) -> StudyCell:
    """The cell with checkpoints of its own, in a folder inside the cell's."""
    return dataclasses.replace(cell, identity=f"{cell.identity}/{name}")
