"""How episodes end. The MDP itself knows one way: a terminal state, which loops on itself and pays nothing."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from ucbvi_jax.grid_map import GridMap
from ucbvi_jax.mdp import MDP, check_sizes
from ucbvi_jax.readers import settings
from ucbvi_jax.readers.columns import NOWHERE, Labels, Listing, Outcomes

END = "(end)"
MAX_TERMINAL_PAIRS = 10**7  # each takes room without being listed, so a tiny file could ask for any amount
NOT_CELLS = "Give states in a flat list, by number or name. On a map, mdp.map.cells[s] is the cell of state s"


def terminal_mask(
    terminal: Any, states: int, names: Sequence[str] | None = None, as_written: Callable[[Any], Any] = lambda x: x
) -> np.ndarray:
    """(S,), from a mask or from states. `as_written` translates a file's own numbering."""
    mask = np.zeros(states, bool)
    if terminal is None:
        return mask
    given = np.asarray(list(terminal) if isinstance(terminal, set | frozenset) else terminal, object)
    if sum(length > 1 for length in given.shape) > 1:
        raise ValueError(
            f"terminal has shape {given.shape}, but it must list states or have one flag for each. {NOT_CELLS}. "
            "To end the episode on some outcomes only, list them with MDP.from_outcomes(..., terminated=FLAGS)"
        )
    items = given.ravel().tolist()
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != states:
            raise ValueError(f"terminal as a mask needs {states:,} flags, one for each state, not {len(items):,}")
        return np.array(items, bool)
    if given.ndim and len(items) == states and all(np.isscalar(item) and item in (0, 1) for item in items):
        if sorted(items) == list(range(states)):
            raise ValueError(
                f"terminal={items} could be a mask or a list of states: write it as a mask of True and False"
            )
        return np.array(items, bool)
    if _holds_coordinates(terminal, given):
        raise ValueError(f"terminal seems to hold a cell, but it takes no coordinates. {NOT_CELLS}")
    numbers = [settings.state_number("terminal", as_written(item), states, names) for item in items]
    if len(set(numbers)) < len(numbers):
        raise ValueError(f"terminal lists a state twice. As a mask it needs {states:,} flags, not {len(items):,}")
    mask[numbers] = True
    return mask


def refuse_cell(terminal: Any, grid_map: GridMap) -> None:
    """Beside a map, a tuple such as (2, 3) could be one cell or two states."""
    is_pair = isinstance(terminal, tuple) and len(terminal) == 2 and all(isinstance(x, Integral) for x in terminal)
    if is_pair and (grid_map.cells == terminal).all(-1).any():
        raise ValueError(f"terminal={terminal} could be a cell of the map or two states. {NOT_CELLS}")


def with_endings(
    listing: Listing, terminal: np.ndarray, start: np.ndarray, labels: Labels
) -> tuple[Outcomes, np.ndarray, Labels]:
    """Outcomes in which each ending leads to a state that has none, where play is stuck, and the labels for both.

    Where they can, the states that endings lead to lose their outcomes, so the user's numbering stands. If play can
    also go on from one of them, or a `terminal` state has a reward to pay first, a state is added for the end.
    """
    outcomes, ends, stuck = listing
    if not (ends.any() or terminal.any()):
        return outcomes, stuck, labels
    _, S, A = labels.shape
    state = outcomes.pair // A % S
    silent = terminal & (np.bincount(state, outcomes.r != 0, S) == 0)
    kept, stuck = ~silent[state], stuck & ~terminal
    outcomes, state, ends = outcomes.only(kept), state[kept], (ends | terminal[state])[kept]

    if not (terminal[state].any() or (outcomes.successor == NOWHERE).any()):
        final = np.bincount(outcomes.successor[ends], minlength=S) > 0
        has_actions = (np.bincount(state, minlength=S) > 0) | stuck.any(0)
        if not (final & has_actions & _reachable(state[~ends], outcomes.successor[~ends], start > 0)).any():
            return outcomes.only(~final[state]), stuck & ~final, labels
    stage = outcomes.pair // (S * A)
    outcomes = outcomes._replace(pair=outcomes.pair + stage * A, successor=np.where(ends, S, outcomes.successor))
    return outcomes, np.pad(stuck, ((0, 0), (0, 1))), _with_end_state(labels)


def with_terminal_loops(outcomes: Outcomes, shape: tuple[int, int, int]) -> tuple[Outcomes, np.ndarray]:
    """A state without outcomes loops on itself under every action, and pays nothing. Also gives where, (stages, S)."""
    H, S, A = shape
    idle = np.ones((H, S), bool)
    idle.flat[outcomes.pair // A] = False
    if (count := np.count_nonzero(idle) * A) > MAX_TERMINAL_PAIRS:
        raise ValueError(f"states with no outcomes take up {count:,} pairs, past the limit of {MAX_TERMINAL_PAIRS:,}")
    if not count:
        return outcomes, idle
    loops = np.flatnonzero(np.broadcast_to(idle[..., None], shape))
    additions = (loops, loops // A % S, np.ones(count), np.zeros(count))
    return Outcomes(*map(np.concatenate, zip(outcomes, additions, strict=True))), idle


def refuse_dead_ends(mdp: MDP, stuck: np.ndarray, labels: Labels) -> None:
    """A state with no legal action may be a goal or a trap. Taken as terminal, a trap would be a free way out."""
    if stuck.any() and (reached := stuck & mdp.reachable).any():
        h, s = np.argwhere(reached)[0].tolist()
        raise ValueError(
            f"{labels.of_state(h, s)} can be reached, and none of its actions is available. If the episode ends "
            f"there, pass terminal=[{settings.label(s, labels.states)}]; if it must be avoided, make the actions that "
            "lead to it unavailable"
        )


def missing_stages(mdp: MDP, idle: np.ndarray, labels: Labels) -> list[str]:
    """A note if play can reach a state at a stage where it lacks the outcomes that it has at others.

    If it has some later, it might either end the episode or wait, so it is refused.
    """
    missing = idle & ~idle.all(0)
    if not (missing.any() and (missing := missing & mdp.reachable).any()):
        return []
    has_later = np.logical_or.accumulate(~idle[::-1])[::-1]
    if (resumes := missing & has_later).any():
        place = labels.of_state(*np.argwhere(resumes)[0])
        raise ValueError(f"{place} can be reached and has no outcomes, but has some at a later stage: list them")
    place = labels.of_state(*np.argwhere(missing)[0])
    return [f"A state is terminal once its outcomes stop. The first is at {place}."]


def _holds_coordinates(terminal: Any, given: np.ndarray) -> bool:
    """As [(2, 3)] does, or the tuple that np.nonzero gives for a grid, which has one array for each axis."""
    if isinstance(terminal, tuple) and all(hasattr(part, "shape") and np.ndim(part) == 1 for part in terminal):
        return len(terminal) > 1
    if given.ndim == 1 and len(given) > 1:  # the command line splits [(2,3)] into "(2" and "3)"
        return isinstance(given[0], str) and given[0].startswith("(") and ")" not in given[0]
    return given.ndim > 1 and given.shape[-1] > 1


def _with_end_state(labels: Labels) -> Labels:
    stages, S, A = labels.shape
    check_sizes(S + 1, A, stages)
    name = END
    while name in (labels.states or ()):
        name += "'"
    return labels._replace(shape=(stages, S + 1, A), states=labels.states and (*labels.states, name))


def _reachable(sources: np.ndarray, targets: np.ndarray, start: np.ndarray) -> np.ndarray:
    from scipy.sparse import csgraph, csr_array

    moves = csr_array((np.ones(len(sources)), (sources, targets)), shape=(len(start),) * 2)
    return np.isfinite(csgraph.dijkstra(moves, indices=np.flatnonzero(start), unweighted=True, min_only=True))
