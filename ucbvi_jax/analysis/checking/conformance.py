"""`check_agent`: the rules that every agent must keep for its results to mean anything."""

import jax
import numpy as np

from ucbvi_jax.agents import Agent
from ucbvi_jax.engine import watch
from ucbvi_jax.engine.kernel.config import Shape
from ucbvi_jax.engine.kernel.tracing import first_episode
from ucbvi_jax.engine.sizing.storage import choose_storage
from ucbvi_jax.mdp import MDP

EPISODES, RUNS = 60, 64
STANDARD_ERRORS = 5  # a sound agent fails by chance about once in 200,000 checks


def check_agent(agent: Agent) -> None:
    """Raise a ValueError that names the fault, unless on a small MDP the agent:

    - gives a distribution over the available actions in every episode,
    - says so if it pools stages,
    - lets no run depend on the others in its block,
    - earns the same regret in both storage layouts, as it cannot if it reads anything from the storage.
    """
    mdp, name = _test_problem(), type(agent).__name__
    packed, seen = watch(mdp, agent, EPISODES, RUNS, layout="packed", device="cpu")
    policy = seen.policy
    if not (np.allclose(policy.sum(-1), 1, atol=1e-3) and (policy >= 0).all()):
        raise ValueError(f"the policy of {name} is invalid: its probabilities are not a distribution over actions")
    if (policy * ~mdp.available).any():
        raise ValueError(f"the policy of {name} is invalid: it plays unavailable actions; see task.mask")

    if not agent.pools_stages and _has_pooled_table(agent, mdp):
        raise ValueError(f"{name} has a table that all stages share: give it a property pools_stages that is True")

    shifted = watch(mdp, agent, EPISODES, RUNS - 5, first_run=5, layout="packed", device="cpu")[0]
    if not np.array_equal(shifted, packed[5:]):
        raise ValueError(f"the runs of {name} affect each other: never reduce, or index along, an array's last axis")

    difference = (watch(mdp, agent, EPISODES, RUNS, layout="dense", device="cpu")[0] - packed).sum(1)
    rounding = 1e-5 * EPISODES * mdp.horizon
    if abs(difference.mean()) > STANDARD_ERRORS * difference.std(ddof=1) / np.sqrt(RUNS) + rounding:
        raise ValueError(
            f"the regret of {name} depends on the storage layout: use transition tables only through task.storage, "
            "and set needs_all_successors if transitions that were never seen carry weight"
        )


def _has_pooled_table(agent: Agent, mdp: MDP) -> bool:
    config = choose_storage(Shape.of(mdp), agent, EPISODES, "cpu", None)
    tables = jax.tree.leaves(first_episode(config, agent, lambda agent, task: agent.init(task)))
    return any(table.ndim >= 3 and table.shape[0] == 1 and table.shape[-2] == mdp.states for table in tables)


def _test_problem() -> MDP:
    """Stationary and sparse, with two start states, noisy rewards and some actions unavailable.

    Its sizes all differ, so that tables with their axes in the wrong order do not fit.
    """
    S, A, rng = 7, 3, np.random.default_rng(0)
    state, action = np.nonzero((np.arange(S)[:, None] + np.arange(A)) % 4 != 3)
    successors = (state + action)[:, None] + np.array([0, 2])
    p, reward = rng.dirichlet([2, 2], len(state)), rng.random((len(state), 1))
    columns = (state[:, None], action[:, None], successors % S, p, reward)
    return MDP.from_outcomes(*columns, states=S, actions=A, horizon=4, start={0: 0.5, 1: 0.5}, noise="bernoulli")
