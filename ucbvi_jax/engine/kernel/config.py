"""Every choice that shapes the compiled program. `engine.sizing` makes them, and the kernel only reads them."""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from ucbvi_jax.batched.stages import StageLoop
from ucbvi_jax.batched.storage import Storage
from ucbvi_jax.engine.kernel.storages import Dense, DenseRows, Packed
from ucbvi_jax.mdp import MDP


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
class KernelConfig:
    shape: Shape
    platform: str
    precision: str
    packed_counts: bool  # whether the agent's transition tables have a slot per outcome, in place of one per state
    packed_model: bool  # the same for the true transitions, which evaluate policies
    count_type: str = "int32"
    sampled: int = 0  # entries of a model that the agent draws at random in each episode
    leaping: bool = False
    long_rows: bool = False  # whether a dense table has so many next states that they are summed as a whole row
    slot_groups: tuple[int, int] = (1, 1)  # the most slots that are summed at once, and else how many are
    loop: StageLoop = dataclasses.field(default_factory=StageLoop)
    block_size: int = 1  # runs that advance together
    mixed: bool = False  # whether a block's runs have different MDPs
    batch: int = 1  # episodes whose policies are evaluated together
    batches: int = 1  # the most batches, or leaps, in one call to the device

    @property
    def float_bytes(self) -> int:
        return np.dtype(self.precision).itemsize

    @property
    def matrix_products(self) -> bool:
        """Whether a batch of policies is evaluated with one matrix product per stage."""
        return self.long_rows and not self.packed_model and not self.mixed

    @property
    def slots_last(self) -> bool:
        """Whether dense tables are `DenseRows`."""
        return self.long_rows and self.platform != "cpu"

    @property
    def arithmetic(self) -> str:
        """What decides how a run's numbers are stored and rounded. Runs can move between blocks that agree on it."""
        return repr(dataclasses.replace(self, block_size=1, batch=1, batches=1))

    def slots(self, packed: bool) -> tuple[int, int]:
        """The slots of a table, padded to whole groups, and the size of a group. See `storages`."""
        slots, (most, group) = self.shape.outcomes if packed else self.shape.states, self.slot_groups
        if slots <= most or (self.slots_last and not packed):
            return slots, slots
        return math.ceil(slots / group) * group, group

    def storage(self, packed: bool, successors: Any) -> Storage:
        if packed:
            return Packed(*self.slots(packed), successors)
        return (DenseRows if self.slots_last else Dense)(*self.slots(packed))
