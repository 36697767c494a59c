"""Running an audit: UCBVI's episodes are read on the device and tallied on the host."""

from collections.abc import Sequence

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.agents import UCBVI, Agent
from ucbvi_jax.analysis.proof.findings import Audit, ProofStep
from ucbvi_jax.analysis.proof.steps import Truth, read_episode
from ucbvi_jax.analysis.proof.tally import ALGEBRA, RUN_STEPS, STEPS, Tally, Terms
from ucbvi_jax.arguments import describes_arguments
from ucbvi_jax.core.formulas import log_term
from ucbvi_jax.engine import Cell, Job, Probe
from ucbvi_jax.engine.kernel.loop import Record
from ucbvi_jax.engine.runtime.blocks import Block
from ucbvi_jax.engine.runtime.capacity import require_room
from ucbvi_jax.engine.runtime.progress import progress_bar
from ucbvi_jax.mdp import MDP
from ucbvi_jax.results import Result
from ucbvi_jax.simulation import assemble

DENSE_BYTES = 48  # per run and entry of an (H, S, A, S) table: counts, estimates, errors and their products


@describes_arguments
def audit(
    mdp: MDP,
    agent: Agent | None = None,
    episodes: int = 1000,
    runs: int = 32,
    seed: int = 0,
    *,
    epsilon: float | None = None,
    device: str = "auto",
    precision: str = "float64",
    progress: bool = True,
) -> Audit:
    """Run UCBVI, with any bonus, and measure both sides of every step of its proof in every episode.

    Args:
        mdp: The problem.
        agent: A `UCBVI` with known rewards and a cap. By default, the lecture's. delta is its bonus's, or 1 / (H N).
        epsilon: An episode is exploring if V^ - V^pi exceeds this. By default, H / 10.
    """
    agent = _auditable(UCBVI() if agent is None else agent)
    job = Job(
        [Cell(mdp, agent)], episodes, runs, seed, device=device, precision=precision, observer=Probe(read_episode)
    )
    entries = mdp.horizon * mdp.states * mdp.actions * mdp.states
    require_room(job, DENSE_BYTES * entries, "the audit's dense (H, S, A, S) tables")
    epsilon = mdp.horizon / 10 if epsilon is None else checks.number("epsilon", epsilon)
    delta = getattr(agent.bonus, "delta", None) or 1 / (mdp.horizon * job.episodes)
    terms = Terms(mdp, job.episodes, delta, epsilon)
    job.context = Truth.of(mdp, agent, log_term(mdp.states, mdp.actions, mdp.horizon, job.episodes, delta))
    tallies = {block.numbers[0]: Tally(terms, block.numbers[: block.used], job.points) for block in job.blocks}

    def listen(block: Block, done: int, record: Record) -> None:
        tallies[block.numbers[0]].add(done, record)

    with progress_bar("auditing", job.size, progress) as advance:
        played = job.run(advance, listener=listen)
    (result,) = assemble(job, played, [1], mdp_axis=False)
    return _merged(list(tallies.values()), terms, result)


@describes_arguments
def audit_scales(
    mdp: MDP,
    scales: Sequence[float],
    agent: Agent | None = None,
    episodes: int = 1000,
    runs: int = 32,
    seed: int = 0,
    *,
    epsilon: float | None = None,
    device: str = "auto",
    precision: str = "float64",
    progress: bool = True,
) -> dict[float, Audit]:
    """`audit` at each bonus scale, on the same random numbers, to see where the proof starts to fail.

    Args:
        mdp: The problem.
        scales: The values to give `agent.with_scale`.
        agent: As in `audit`.
        epsilon: As in `audit`.
    """
    agent = _auditable(UCBVI() if agent is None else agent)
    if not len(scales):
        raise ValueError("there must be at least one scale")
    agents = {scale: agent.with_scale(scale) for scale in scales}
    return {
        scale: audit(
            mdp,
            agents[scale],
            episodes,
            runs,
            seed,
            epsilon=epsilon,
            device=device,
            precision=precision,
            progress=progress,
        )
        for scale in sorted(agents)
    }


def _auditable(agent: Agent) -> UCBVI:
    if not isinstance(agent, UCBVI):
        raise ValueError(f"the proof is about UCBVI, with any bonus, and not about {type(agent).__name__}")
    if not agent.knows_rewards or agent.cap == "none":
        raise ValueError('the proof assumes known rewards and a cap: use rewards="known" and a cap other than "none"')
    return agent


def _merged(tallies: list[Tally], terms: Terms, result: Result) -> Audit:
    runs, lengths = len(result.regret), np.diff(result.episodes, prepend=0)
    sums = {name: np.sum([tally.sums[name] for tally in tallies], 0) for name in tallies[0].sums}
    final = np.sum([tally.last_sides for tally in tallies], 0) / runs
    means = np.array([sums["left"].sum(0), sums["right"].sum(0)]) / (runs * terms.episodes)
    least_slacks = np.min([tally.least_slack for tally in tallies], 0)
    steps = {}
    for i, (name, statement) in enumerate(STEPS.items()):
        left, right = (final if name in RUN_STEPS else means)[:, i].tolist()
        steps[name] = ProofStep(
            statement,
            held=float(1 - sums["violated"][:, i].sum() / (runs * terms.episodes)),
            runs_failed=sum(int(tally.failed[i].sum()) for tally in tallies),
            first_violation=min((tally.first[name] for tally in tallies if name in tally.first), default=None),
            left=left,
            right=right,
            least_slack=float(least_slacks[i]),
            algebra=name in ALGEBRA,
            vacuous=terms.vacuous_episodes / terms.episodes if name == "theorem" else 0.0,
        )
    curves = {name: (total.T / (runs * lengths)).T for name, total in sums.items()}
    return Audit(steps, curves, float(np.max([tally.identity_error for tally in tallies])), terms, result)
