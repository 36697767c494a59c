"""Every choice that shapes the compiled program.

On the CPU, those that affect rounding follow from the problem's shape, and not from the width of a block.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.agents import Agent
from ucbvi_jax.batched.stages import StageLoop
from ucbvi_jax.batched.storage import Storage
from ucbvi_jax.engine.kernel.storages import Dense, DenseRows, Packed
from ucbvi_jax.engine.sizing.precision import most_visits
from ucbvi_jax.mdp import MDP

LAYOUTS = ("dense", "packed")

# These were found by timing; see docs/speed.md. Work is counted in multiply-adds.
FEW_STATES = 8  # so few are summed faster in place than by a matrix product
STEP_WORK, PAIR_WORK, DRAW_WORK = 100, 4, 200  # to play a step, to finish a backup, to sample an entry of a model
TINY_WORK = 10_000  # of an episode, up to which a block stays in the first-level cache
CACHED_WORK = {"leaping": 200_000, "packed": 500_000, "dense": 80_000}  # up to which the widest block stays in a cache
STREAMED_WORK = 1_000_000  # beyond this, one run alone is bound by memory
CACHED_PAIRS = 1024  # of a stage, for packed tables
WIDE = 32  # runs in the widest block on a CPU
SLOT_GROUPS = {"wide": (12, 5), "narrow": (20, 8)}  # the most slots that are summed at once, and else how many are
GPU_UNROLL = 10  # the most stages in one pass of a loop
GPU_STAGE_WORK = 10**7  # a stage's launches take as long as this
POLICIES = {"cpu": 32, "cpu, cheap": 96, "gpu": 2**16}  # evaluated together
CALL_WORK = {"cpu": 3 * 10**8, "gpu": 4 * 10**10, "leaping": 3 * 10**7}  # in one call to the device
MOST_BATCH, MOST_PER_CALL = 96, 4096  # episodes; a narrow CPU block plays as many more in a call as it has fewer runs
OBSERVED_COST = 32  # an observer's records make an episode this much dearer


class Shape(NamedTuple):
    """What MDPs must have in common to share a program."""

    states: int
    actions: int
    horizon: int
    stages: int  # 1 if stationary
    outcomes: int  # the most that any pair has
    starts: int
    masked: bool
    outcome_rewards: bool
    noise: str

    @staticmethod
    def of(mdp: MDP) -> "Shape":
        return Shape(
            mdp.states,
            mdp.actions,
            mdp.horizon,
            mdp.stages,
            outcomes=int(mdp.outcome_counts.max()),
            starts=1 if np.count_nonzero(mdp.start) == 1 else mdp.states,
            masked=not mdp.available.all(),
            outcome_rewards=bool((mdp.rewards != mdp.rewards[mdp.offsets[mdp.pairs]]).any()),
            noise=mdp.noise,
        )


@dataclasses.dataclass(frozen=True)
class Blueprint:
    shape: Shape
    platform: str
    precision: str
    packed_counts: bool  # the layout of the agent's transition tables
    packed_model: bool  # the layout of the true transitions, for policy evaluation
    count_type: str
    sampled: int  # entries of a model that the agent draws at random in each episode
    leaping: bool = False
    lanes: int = 1  # runs in a block
    mixed: bool = False  # whether a block's runs have different MDPs
    batch: int = 1  # episodes evaluated together
    batches: int = 1  # most batches, or leaps, in one call to the device

    @property
    def float_bytes(self) -> int:
        return np.dtype(self.precision).itemsize

    @property
    def matrix_products(self) -> bool:
        """Whether a batch of policies is evaluated with one matrix product per stage."""
        return not self.packed_model and not self.mixed and self.shape.states > FEW_STATES

    @property
    def slots_last(self) -> bool:
        """Whether dense tables are `DenseRows`."""
        return self.platform != "cpu" and self.shape.states > FEW_STATES

    @property
    def work(self) -> int:
        """Roughly the multiply-adds in one episode of one run."""
        shape = self.shape
        slots = shape.outcomes if self.packed_counts else shape.states
        return shape.horizon * (shape.states * shape.actions * (slots + PAIR_WORK) + STEP_WORK)

    @property
    def widest(self) -> int:
        """The most runs in a CPU block. Wide ones fill vector registers, and narrow ones stay in the cache."""
        shape, work = self.shape, self.work
        if self.leaping:  # in float64
            return WIDE // 2 if work <= CACHED_WORK["leaping"] else WIDE // 4
        if self.packed_counts:
            return WIDE if work <= CACHED_WORK["packed"] and shape.states * shape.actions <= CACHED_PAIRS else WIDE // 2
        if work > STREAMED_WORK:
            return 1
        return WIDE if work <= CACHED_WORK["dense"] or shape.states <= FEW_STATES else WIDE // 2

    @property
    def arithmetic(self) -> str:
        """What decides how a run's numbers are stored and rounded. Runs can move between blocks that agree on it."""
        any_width = dataclasses.replace(self, lanes=1, batch=1, batches=1)
        return repr((any_width, self.slots(self.packed_counts), self.slots(self.packed_model)))

    def slots(self, packed: bool) -> tuple[int, int]:
        """The slots of a table, padded to whole groups, and the size of a group. See `storages`."""
        slots = self.shape.outcomes if packed else self.shape.states
        if self.slots_last and not packed:
            return slots, slots
        # In narrow blocks, LLVM vectorises groups of fewer than 8 along the wrong axis.
        most, group = SLOT_GROUPS["wide" if self.platform == "cpu" and self.widest == WIDE else "narrow"]
        return (slots, slots) if slots <= most else (math.ceil(slots / group) * group, group)

    def storage(self, packed: bool, successors: Any) -> Storage:
        if packed:
            return Packed(*self.slots(packed), successors)
        return (DenseRows if self.slots_last else Dense)(*self.slots(packed))

    @property
    def loop(self) -> StageLoop:
        if self.platform == "cpu":
            return StageLoop()
        # Each pass of a loop costs several launches of its own, and each unrolled stage costs compile time.
        horizon = self.shape.horizon
        return StageLoop(unroll=even_part(horizon, GPU_UNROLL), buffered=False, ordered=False)


def choose_storage(
    shape: Shape,
    agent: Agent,
    episodes: int,
    platform: str,
    layout: str | None,
    precision: str = "float32",
    leaping: bool = False,
) -> Blueprint:
    """The blueprint for a block of one run."""
    if layout is not None:
        checks.one_of("layout", layout, LAYOUTS)
    if leaping:  # it draws outcomes, and its counts pass 2^32
        return Blueprint(shape, platform, precision, True, True, "float64", sampled=0, leaping=True)
    sparse = 2 * shape.outcomes <= shape.states if layout is None else layout == "packed"
    packed = sparse and not agent.needs_all_successors
    pairs = (1 if agent.pools_stages else shape.horizon) * shape.states * shape.actions
    sampled = agent.sampled_models * pairs * (shape.outcomes if packed else shape.states)
    blueprint = Blueprint(shape, platform, precision, packed, sparse, "int32", sampled)
    return dataclasses.replace(blueprint, count_type=_count_type(blueprint, agent, episodes))


def _count_type(blueprint: Blueprint, agent: Agent, episodes: int) -> str:
    horizon = blueprint.shape.horizon
    # Users' code may pool stages without saying so, or do sums in the counts' own type.
    trusted = all(getattr(type(agent), step).__module__.startswith("ucbvi_jax.") for step in ("init", "plan", "learn"))
    largest = most_visits(agent, episodes, horizon) if trusted else episodes * horizon
    if largest >= 2**31 and blueprint.precision == "float32":
        raise ValueError(f'a count could reach {largest:,}, past the limit of 2^31 - 1: use precision="float64"')
    if largest >= 2**31 or (blueprint.precision == "float64" and not trusted):
        return "int64"
    # Narrow counts pay once the tables outgrow the cache. Small problems keep one program for every N.
    return "uint16" if trusted and largest < 2**16 and blueprint.work > TINY_WORK else "int32"


def choose_blocks(blueprint: Blueprint, episodes: int, lanes: int, observed: bool) -> Blueprint:
    """Add the block and batch sizes. A call to the device stays short, so that Ctrl-C is answered."""
    blueprint = dataclasses.replace(blueprint, lanes=lanes)
    if blueprint.leaping:
        leaps = CALL_WORK["leaping"] // (blueprint.work * lanes)
        return dataclasses.replace(blueprint, batches=max(1, min(leaps, MOST_PER_CALL)))
    if blueprint.mixed:
        batch = 1
    elif blueprint.platform == "cpu":  # as many policies at any width, since matrix products round by their size
        batch = _batch(blueprint, episodes, blueprint.widest) * max(1, blueprint.widest // lanes)
    else:
        batch = _batch(blueprint, episodes, lanes)
    per_call = CALL_WORK[blueprint.platform] // (OBSERVED_COST if observed else 1) // _block_work(blueprint, lanes)
    most = MOST_PER_CALL * (WIDE // lanes if blueprint.platform == "cpu" else 1)
    return dataclasses.replace(blueprint, batch=batch, batches=max(1, min(per_call, most) // batch))


def even_part(whole: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most` each, that cover `whole`."""
    return math.ceil(whole / math.ceil(whole / most))


def _batch(blueprint: Blueprint, episodes: int, lanes: int) -> int:
    platform, work = blueprint.platform, _block_work(blueprint, lanes)
    is_cheap = platform == "cpu" and (blueprint.matrix_products or blueprint.work < TINY_WORK)
    policies, call_work = POLICIES["cpu, cheap" if is_cheap else platform], CALL_WORK[platform]
    batch = max(1, min(policies // lanes, MOST_BATCH, 10 * call_work // work))
    # The last batch runs whole. Where that would waste real time, the batch is made to fit.
    return even_part(episodes, batch) if episodes < 16 * batch and work * batch > call_work // 20 else batch


def _block_work(blueprint: Blueprint, lanes: int) -> int:
    work = (blueprint.work + DRAW_WORK * blueprint.sampled) * lanes
    return work if blueprint.platform == "cpu" else max(work, GPU_STAGE_WORK * blueprint.shape.horizon)
