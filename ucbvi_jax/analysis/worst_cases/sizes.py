"""The sizes at which `check_exponents` measures, and the member of a family that has them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ucbvi_jax import checks

AXES = {"S": "states", "A": "actions", "H": "horizon"}
DEFAULTS: dict[str, dict[str, Sequence[int]]] = {
    "coins": {"S": (4, 8, 16), "A": (4, 8, 16), "H": (8, 16, 32)},
    "hard_tree": {"A": (2, 4, 8), "H": (9, 18, 36)},  # all its routes compete, so each takes leaps of its own
}
TREE_DEPTHS = (1, 2, 3)  # give its default S
OUTSIDE_TREE = 3  # states: waiting, good and bad
TREE_NOTE = "On the hard tree only leaves hide the gap, and they grow faster than S, which overstates its exponent."


class ProblemSize(NamedTuple):
    states: int
    actions: int
    horizon: int


def varied_sizes(family: str, given: dict[str, Sequence[int] | None]) -> dict[str, list[ProblemSize]]:
    """For S, A and H, the sizes that vary it alone. The other two stay at their smallest values."""
    checks.one_of("family", family, DEFAULTS)
    chosen = DEFAULTS[family] | {axis: listed for axis, listed in given.items() if listed is not None}
    values = {axis: _ordered(AXES[axis], listed) for axis, listed in chosen.items()}
    values.setdefault("S", [_tree_states(depth, values["A"][0]) for depth in TREE_DEPTHS])
    base = ProblemSize(*(values[axis][0] for axis in AXES))
    return {axis: [base._replace(**{name: value}) for value in values[axis]] for axis, name in AXES.items()}


def spelled(family: str, sizes: ProblemSize) -> str:
    """The family of these sizes, as `check_scaling` takes it."""
    S, A, H = sizes
    if family == "coins":
        return f"coins:states={S},actions={A},horizon={H}"
    depth = 1
    while _tree_states(depth, A) < S:
        depth += 1
    if _tree_states(depth, A) != S:
        possible = ", ".join(str(_tree_states(depth, A)) for depth in TREE_DEPTHS)
        raise ValueError(f"a hard tree with {A} actions has {possible}, ... states, not {S}. A varies alone only at 4")
    return f"hard_tree:depth={depth},actions={A},horizon={H}"


def _ordered(name: str, listed: Sequence[int]) -> list[int]:
    values = sorted({checks.whole_number(name, value, least=2) for value in np.ravel(listed).tolist()})
    if not values:
        raise ValueError(f"{name} needs at least one value")
    return values


def _tree_states(depth: int, actions: int) -> int:
    return OUTSIDE_TREE + sum(actions**level for level in range(depth))
