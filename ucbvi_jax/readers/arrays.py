"""MDPs from transition and reward tables."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ucbvi_jax import checks
from ucbvi_jax.mdp import MDP, check_sizes
from ucbvi_jax.readers import layouts, settings
from ucbvi_jax.readers.columns import NOWHERE, BadOutcome, Labels, check_outcome_count
from ucbvi_jax.readers.layouts import axes
from ucbvi_jax.readers.outcomes import from_outcomes
from ucbvi_jax.readers.settings import real_array
from ucbvi_jax.readers.termination import terminal_mask

Entries = dict[str, np.ndarray]  # parallel columns: the axes h, s, a and n, the probability p and the reward r


def from_arrays(
    P: Any,
    R: Any,
    horizon: int | None = None,
    *,
    layout: str | None = None,
    reward_layout: str | None = None,
    available: ArrayLike | None = None,
    **options: Any,
) -> MDP:
    """See `MDP.from_arrays`."""
    P, R = _table("P", P), _table("R", R)
    layout = _sparse_layout(P, "layout", layout) or layouts.transition_layout(P, layout, R.shape)
    sizes = layouts.sizes(layout, P.shape) or {}
    if horizon is not None and sizes.setdefault("h", horizon := checks.whole_number("horizon", horizon)) != horizon:
        raise ValueError(f"P has {sizes['h']} stages, so the horizon cannot be {horizon}")
    reward_layout = _sparse_layout(R, "reward_layout", reward_layout) or reward_layout
    reward_layout = layouts.reward_layout(R.shape, reward_layout, layout, sizes)
    if "n" in axes(reward_layout) and "n" not in axes(layout):
        raise ValueError("a table of next states takes one reward for each state and action, not for each next state")
    sizes = layouts.sizes(reward_layout, R.shape, sizes) or {}
    mask = None if available is None else _mask(available, sizes)
    if "h" not in sizes:
        raise ValueError("the tables have no stage axis: give a horizon")
    S, A, H = check_sizes(sizes["s"], sizes["a"], sizes["h"])
    terminal = terminal_mask(options.pop("terminal", None), S, settings.names("state", options.get("state_names"), S))

    (P, layout), (R, reward_layout) = _without_repeated_stage(P, layout), _without_repeated_stage(R, reward_layout)
    staged = "h" in layout + reward_layout or (mask is not None and mask.ndim == 3)
    shape = (H if staged else 1, S, A)
    try:
        entries = _entries(P, layout, R, reward_layout, shape)
        if mask is None:
            added, lacking = _for_empty_rows(entries, R, reward_layout, terminal, shape)
        else:
            entries, added, lacking = _masked(entries, R, reward_layout, terminal, np.broadcast_to(mask, shape))
        h, *columns = (np.append(entries[key], added[key]) for key in "hsanpr")
        options |= {"stage": h if staged else None, "terminal": terminal, "terminated": columns[2] == NOWHERE}
        mdp = from_outcomes(*columns, states=S, actions=A, horizon=H, **options)
        _refuse_reachable(mdp, lacking, shape, declared_available=mask is not None)
        return mdp
    except BadOutcome as error:
        suspect = isinstance(P, np.ndarray) and "n" not in layout and "sum" in str(error).partition("(")[0]
        raise ValueError(f"{error}{layouts.next_state_hint(P) if suspect else ''}") from None


class _SparseStack:
    """A list of sparse (S,S) matrices, with the little of an (A,S,S) array's behaviour that is needed here."""

    def __init__(self, name: str, matrices: Sequence[Any]) -> None:
        from scipy import sparse

        shapes = sorted({np.shape(matrix) for matrix in matrices})
        if len(shapes) > 1 or len(shapes[0]) != 2:
            raise ValueError(f"the sparse matrices of {name} must all have the shape (S, S), not {shapes}")
        self.shape = (len(matrices), *shapes[0])
        check_sizes(self.shape[1], self.shape[0], 1)
        self.rows = sparse.vstack([sparse.csr_array(matrix) for matrix in matrices], format="csr")
        real_array(name, self.rows.data)

    def nonzero(self) -> tuple[np.ndarray, ...]:
        row, successor = self.rows.nonzero()
        return *np.divmod(row, self.shape[1]), successor

    def __getitem__(self, index: tuple[np.ndarray, ...]) -> np.ndarray:
        action, state, successor = index
        return self.rows[action * self.shape[1] + state, successor] if len(state) else np.zeros(0)


def _table(name: str, table: Any) -> Any:
    if name == "R" and np.ma.is_masked(table):
        raise ValueError("R is masked: pass R.filled(-np.inf) if those actions are unavailable, or else R.data")
    if hasattr(table, "tocsr"):
        if name == "P":
            hint = layouts.row_per_pair_hint(table.shape, "P.toarray()") if len(table.shape) == 2 else ""
            raise ValueError(f"a sparse P must be a list of (S, S) matrices, one for each action{hint}")
        check_outcome_count(math.prod(table.shape))
        table = table.toarray()
    listed = isinstance(table, list | tuple) or (isinstance(table, np.ndarray) and table.dtype == object and table.ndim)
    if listed and any(hasattr(item, "tocsr") for item in table):
        return _SparseStack(name, table)
    return real_array(name, table)


def _sparse_layout(table: Any, option: str, stated: str | None) -> str | None:
    if not isinstance(table, _SparseStack):
        return None
    if stated not in (None, "ass", "ans"):
        raise ValueError(f'a list of sparse matrices has one per action, which is {option}="ass", not {stated!r}')
    return stated or "ass"


def _mask(available: ArrayLike, sizes: dict[str, int]) -> np.ndarray:
    mask = real_array("available", available)
    layouts.only_fit("available", mask.shape, ["sa", "hsa"], "", sizes)
    if mask.ndim == 3:
        sizes.setdefault("h", len(mask))
    return settings.flags("available", mask)


def _without_repeated_stage(table: Any, layout: str) -> tuple[Any, str]:
    """One stage of a table that `np.broadcast_to` repeats over stages, as `MDP.to_arrays` does."""
    return (table[0], layout[1:]) if "h" in layout and not table.strides[0] else (table, layout)


def _entries(P: Any, layout: str, R: Any, reward_layout: str, shape: tuple[int, int, int]) -> Entries:
    """The outcomes that P lists, at each stage. An action whose row of P, or whose reward, is all NaN pays -inf."""
    stages, S, _ = shape
    repeats, lists_next_states = (1 if "h" in layout else stages), "n" not in axes(layout)
    if lists_next_states:
        check_outcome_count(repeats * P.size)
        where = tuple(np.indices(P.shape).reshape(P.ndim, -1))
    else:
        check_outcome_count(repeats * (P.rows.nnz if isinstance(P, _SparseStack) else int(np.count_nonzero(P))))
        where = P.nonzero()
    entries = {axis: np.tile(column, repeats) for axis, column in zip(axes(layout), where, strict=True)}
    entries.setdefault("h", np.arange(repeats).repeat(len(where[0])))
    cells = np.tile(P[where], repeats)
    blank, rewards = np.isnan(cells), _rewards(R, reward_layout, entries)
    if lists_next_states:
        entries |= {"n": np.where(blank, 0, cells), "p": np.ones(len(cells))}
    else:
        entries["p"] = cells
    if blank.any() or np.isnan(rewards).any():
        pair = np.ravel_multi_index([entries[axis] for axis in "hsa"], shape)
        blank_row = np.bincount(pair, blank) == (1 if lists_next_states else S)
        blank_reward = np.bincount(pair, ~np.isnan(rewards)) == 0
        rewards = np.where((blank_row | blank_reward)[pair], -np.inf, rewards)
    return entries | {"r": rewards}


def _rewards(R: Any, layout: str, entries: Entries) -> np.ndarray:
    return R[tuple(entries[axis] for axis in axes(layout))]


def _empty_rows(entries: Entries, shape: tuple[int, ...]) -> np.ndarray:
    empty = np.ones(shape, bool)
    empty[entries["h"], entries["s"], entries["a"]] = False
    return empty


def _loops(where: np.ndarray, R: Any, layout: str) -> Entries:
    """A sure outcome for each of these pairs, which stays in its state. It pays what R says, with -inf for NaN."""
    h, s, a = where.nonzero()
    loops = {"h": h, "s": s, "a": a, "n": s, "p": np.ones(len(s))}
    rewards = _rewards(R, layout, loops)
    # A reward by transition is not earned where P has no such transition.
    return loops | {"r": np.where(np.isfinite(rewards), 0 if "n" in axes(layout) else rewards, -np.inf)}


def _for_empty_rows(
    entries: Entries, R: Any, layout: str, terminal: np.ndarray, shape: tuple[int, int, int]
) -> tuple[Entries, Entries]:
    """Rows of zeros need an outcome only if a terminal state pays for them, or they leave a state no legal action.

    Also gives the other rows of zeros that have a reward, which may be meant as "pay and stop".
    """
    empty = _empty_rows(entries, shape)
    idle = empty.all(-1, keepdims=True)
    loops, rewards = _loops(empty if "a" in layout else empty & idle, R, layout), np.zeros(shape)
    rewards[loops["h"], loops["s"], loops["a"]] = loops["r"]
    has_reward = np.isfinite(rewards) & (rewards != 0)
    paid = has_reward & terminal[:, None]
    all_marked = np.isneginf(rewards).all(-1, keepdims=True)
    pays_once = (paid | idle) & paid.any(-1, keepdims=True)
    return _loops(pays_once | all_marked, R, layout), _loops(has_reward & ~paid, R, layout)


def _masked(
    entries: Entries, R: Any, layout: str, terminal: np.ndarray, mask: np.ndarray
) -> tuple[Entries, Entries, Entries]:
    """The available actions' outcomes, and further ones for the rows and states that this leaves without any.

    Also gives the rows of zeros of available actions outside terminal states.
    """
    entries = _only(entries, mask[entries["h"], entries["s"], entries["a"]])
    loops = _loops((mask & _empty_rows(entries, mask.shape)) | ~mask.any(-1, keepdims=True), R, layout)
    is_available, is_marked = mask[loops["h"], loops["s"], loops["a"]], np.isneginf(loops["r"])
    lacking = is_available & ~is_marked & ~terminal[loops["s"]]
    # A state without actions is terminal, unless stopping there would be a free escape from costs.
    has_costs = ((entries["r"] < 0) & np.isfinite(entries["r"])).any()
    wanted = (is_available | has_costs | is_marked) & ~lacking
    loops["r"] = np.where(is_available, loops["r"], -np.inf)
    return entries, _only(loops, wanted), _only(loops, lacking)


def _only(entries: Entries, kept: np.ndarray) -> Entries:
    return {key: column[kept] for key, column in entries.items()}


def _refuse_reachable(mdp: MDP, lacking: Entries, shape: tuple[int, int, int], declared_available: bool) -> None:
    """A row of zeros that seems to need probabilities may be left out only where play cannot reach it."""
    if not len(lacking["s"]):
        return
    reachable = mdp.reachable if shape[0] > 1 else np.atleast_2d(mdp.reachable.any(0))
    reached = _only(lacking, reachable[lacking["h"], lacking["s"]])
    if not len(reached["s"]):
        return
    pair = np.ravel_multi_index([reached[axis][0] for axis in "hsa"], shape)
    place = Labels(shape, mdp.state_names, mdp.action_names, 0).of_pair(int(pair))
    if declared_available:
        raise BadOutcome(f"{place}: probabilities must sum to 1 (the sum is 0)")
    raise BadOutcome(
        f"{place}: the sum of the probabilities is 0 but the reward is {reached['r'][0]:g}. If the action is "
        "unavailable, make its reward 0 or -inf; if it ends the episode, lead it to a terminal state, or name its own "
        "state in `terminal`"
    )
