"""Every agent under `jit(vmap(pure.run))` against `simulate`, in distribution. Usage: check_pure.py [AGENT ...]"""

import sys
from pathlib import Path

import jax
from baselines.twins import PAIRS

import ucbvi_jax as uj
from ucbvi_jax import pure

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from problems import awkward, standard_errors_apart

EPISODES, RUNS, STANDARD_ERRORS = 120, 512, 4
MDP = awkward(noise="gaussian", noise_scale=0.5)
AGENTS = {name: make() for name, make in uj.agents.AGENTS.items()}
AGENTS |= {type(agent).__name__: agent for pair in PAIRS for agent in pair}
AS_THEY_ARE = ("uniform", "psrl", "opsrl", "randql", "policy_gradient", "epsilon_greedy")  # others need a small scale


def agrees(name: str, mdp: uj.MDP | pure.Tables) -> bool:
    agent = AGENTS[name] if name in AS_THEY_ARE else AGENTS[name].with_scale(0.003)

    def regret(key: jax.Array) -> jax.Array:
        return pure.run(agent, mdp, pure.init(agent, mdp, key, EPISODES), EPISODES)[1].sum()

    ours = jax.jit(jax.vmap(regret))(jax.random.split(jax.random.key(0), RUNS))
    theirs = uj.simulate(MDP, agent, EPISODES, RUNS, record=2, progress=False).regret[:, -1]
    # Uniform play has the same regret in every run, so rounding stands in for its standard error.
    is_close = abs(ours.mean() / theirs.mean() - 1) < 1e-5
    apart = 0 if is_close else standard_errors_apart(ours, theirs)
    print(f"{name:22}{type(mdp).__name__:7}{ours.mean():8.2f}{theirs.mean():8.2f}{apart:5.1f} errors apart", flush=True)
    return apart < STANDARD_ERRORS


if __name__ == "__main__":
    forms = pure.Tables.from_mdp(MDP), MDP
    sys.exit(not all([agrees(name, forms[place % 2]) for place, name in enumerate(sys.argv[1:] or AGENTS)]))
