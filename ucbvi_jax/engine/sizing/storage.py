"""How tables are stored and summed. It follows from the problem alone, so a run rounds alike in a block of any size."""

import dataclasses
import math

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent
from ucbvi_jax.batched.stages import StageLoop
from ucbvi_jax.engine.kernel.config import KernelConfig, Shape
from ucbvi_jax.engine.sizing import tuned
from ucbvi_jax.engine.sizing.precision import most_visits

LAYOUTS = ("dense", "packed")


def choose_storage(
    shape: Shape,
    agent: Agent,
    episodes: int,
    platform: str,
    layout: str | None,
    precision: str = "float32",
    leaping: bool = False,
) -> KernelConfig:
    """The configuration for a block of one run."""
    if layout is not None:
        checks.one_of("layout", layout, LAYOUTS)
    sparse = 2 * shape.outcomes <= shape.states if layout is None else layout == "packed"
    if leaping:  # it draws outcomes, and its counts pass 2^32
        config = KernelConfig(shape, platform, precision, True, True, "float64", leaping=True)
    else:
        packed = sparse and not agent.needs_all_successors
        pairs = (1 if agent.pools_stages else shape.horizon) * shape.states * shape.actions
        sampled = agent.sampled_models * pairs * (shape.outcomes if packed else shape.states)
        config = KernelConfig(shape, platform, precision, packed, sparse, sampled=sampled)
        config = dataclasses.replace(config, count_type=_count_type(config, agent, episodes))
    is_wide = platform == "cpu" and cached_runs(config) == tuned.WIDE
    # On a GPU each pass of a loop costs several launches of its own, and each unrolled stage costs compile time.
    on_gpu = StageLoop(unroll=even_part(shape.horizon, tuned.GPU_UNROLL), buffered=False, ordered=False)
    return dataclasses.replace(
        config,
        long_rows=shape.states > tuned.FEW_STATES,
        slot_groups=tuned.WIDE_SLOT_GROUPS if is_wide else tuned.NARROW_SLOT_GROUPS,
        loop=StageLoop() if platform == "cpu" else on_gpu,
    )


def work(config: KernelConfig) -> int:
    """Roughly the multiply-adds in one episode of one run."""
    shape = config.shape
    slots = shape.outcomes if config.packed_counts else shape.states
    return shape.horizon * (shape.states * shape.actions * (slots + tuned.PAIR_WORK) + tuned.STEP_WORK)


def cached_runs(config: KernelConfig) -> int:
    """How many runs' tables a CPU core can work on at once before they outgrow its cache."""
    shape, size, wide = config.shape, work(config), tuned.WIDE
    if config.leaping:  # in float64
        return wide // 2 if size <= tuned.CACHED_WORK["leaping"] else wide // 4
    if config.packed_counts:
        fits = size <= tuned.CACHED_WORK["packed"] and shape.states * shape.actions <= tuned.CACHED_PAIRS
        return wide if fits else wide // 2
    if size > tuned.STREAMED_WORK:
        return 1
    return wide if size <= tuned.CACHED_WORK["dense"] or shape.states <= tuned.FEW_STATES else wide // 2


def even_part(whole: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most` each, that cover `whole`."""
    return math.ceil(whole / math.ceil(whole / most))


def _count_type(config: KernelConfig, agent: Agent, episodes: int) -> str:
    # An agent that handles its own counts may pool stages without saying so, or do sums in the counts' own type.
    horizon, is_managed = config.shape.horizon, agent.leaves_counting_to_the_library
    largest = most_visits(agent, episodes, horizon) if is_managed else episodes * horizon
    if largest >= 2**31 and config.precision == "float32":
        raise ValueError(f'a count could reach {largest:,}, past the limit of 2^31 - 1: use precision="float64"')
    if largest >= 2**31 or (config.precision == "float64" and not is_managed):
        return "int64"
    # Narrow counts pay once the tables outgrow the cache. Small problems keep one program for every N.
    return "uint16" if is_managed and largest < 2**16 and work(config) > tuned.TINY_WORK else "int32"
