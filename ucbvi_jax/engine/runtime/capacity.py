"""How much work the machine takes at once, for callers that hand it out in portions or add tables of their own."""

from collections.abc import Sequence

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent
from ucbvi_jax.engine.kernel.config import Shape
from ucbvi_jax.engine.runtime import hardware
from ucbvi_jax.engine.runtime.job import Job
from ucbvi_jax.engine.sizing.block_size import rounding_depends_on_neighbours
from ucbvi_jax.engine.sizing.storage import choose_storage, work
from ucbvi_jax.mdp import MDP

AFFORDABLE_WORK = 5 * 10**10  # multiply-adds: about five seconds on two cores
FULL_BLOCKS = 64  # runs; fewer take nearly as long, since they leave vector registers or cores idle


def cells_at_once(cells: int, runs: int, device: str) -> int:
    """How many of `cells` cells, of `runs` runs each, to put in one job so that it fills the machine."""
    platform = hardware.find_devices(device)[0].platform
    # If the other cells in a job can change a cell's rounding, their number must not depend on the cores.
    return hardware.cores() if platform == "cpu" and not rounding_depends_on_neighbours(runs, platform) else cells


def runs_at_once(job: Job) -> int:
    """How many of the job's runs advance side by side."""
    return job.workers * job.blocks[0].config.block_size


def require_room(job: Job, bytes_per_run: int, tables: str) -> None:
    """Refuse a job whose observer's `tables` would not fit beside it."""
    device = job.devices[0]
    # Threads share the host's memory, while each GPU holds one block in its own.
    runs = runs_at_once(job) if device.platform == "cpu" else job.blocks[0].config.block_size
    needed, free = job.bytes + runs * bytes_per_run, hardware.free_bytes(device)
    if needed > free:
        sizes = f"{checks.readable_bytes(needed)}, and {checks.readable_bytes(free)} are free"
        raise ValueError(f"{tables} need {sizes}: use a smaller MDP")


def affordable_episodes(mdps: Sequence[MDP], agent: Agent, runs: int) -> int:
    """How many episodes these runs can play exactly in a short while. It is a round number, alike on any machine."""
    per_run = work(choose_storage(Shape.of(mdps[0]), agent, 1, "cpu", None))
    return max(1, int(float(f"{AFFORDABLE_WORK / per_run / max(runs * len(mdps), FULL_BLOCKS):.1e}")))
