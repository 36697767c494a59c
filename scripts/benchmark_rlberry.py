"""rlberry-scool's UCBVI beside ours. It pins an old Gymnasium, so it runs in an environment of its own, made here."""

import subprocess
import sys
import time
import venv
from pathlib import Path

import numpy as np

FOLDER = Path("out/rlberry")


def theirs(path, seconds=4.0):
    """Runs in their environment: episodes per second of one run on one core."""
    from rlberry.envs import FiniteMDP
    from rlberry_scool.agents import UCBVIAgent

    arrays = np.load(path)
    agent = UCBVIAgent(FiniteMDP(arrays["R"], arrays["P"]), horizon=int(arrays["H"]), stage_dependent=True)
    agent.set_writer(None)
    agent._run_episode()
    began, episodes = time.perf_counter(), 0
    while time.perf_counter() - began < seconds:
        agent._run_episode()
        episodes += 1
    print(episodes / (time.perf_counter() - began))


def main():
    from workloads import WORKLOADS, engine

    import ucbvi_jax as uj
    from ucbvi_jax.engine.runtime import hardware

    python = FOLDER / "bin" / "python"
    if not python.exists():
        venv.create(FOLDER, with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "rlberry-scool==0.7.3"], check=True)
    print("workload  rlberry/s on one core   SimplifiedUCBVI/s on all cores   ratio per core")
    for name, (build, episodes) in WORKLOADS.items():
        # Their environments are stationary, so both sides get the first stage's tables.
        mdp = build()
        P, R = (table[0] for table in mdp.to_arrays())
        np.savez(FOLDER / "mdp.npz", P=P, R=R, H=mdp.horizon)
        output = subprocess.run([python, __file__, FOLDER / "mdp.npz"], stdout=subprocess.PIPE, check=True).stdout
        rate = float(output.split()[-1])
        stationary = uj.MDP.from_arrays(P, R, mdp.horizon)
        ours = 256 * episodes / engine(stationary, uj.SimplifiedUCBVI(), episodes, 256)[0]
        print(
            f"{name:8} {rate:22,.1f} {ours:32,.0f} {ours / rate / hardware.cores():16,.0f}",
            flush=True,
        )


if __name__ == "__main__":
    theirs(sys.argv[1]) if sys.argv[1:] else main()
