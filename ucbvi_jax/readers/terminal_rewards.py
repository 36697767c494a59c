"""Whether a terminal state pays its own reward before the episode ends. Libraries differ on this."""

import numpy as np

from ucbvi_jax import checks
from ucbvi_jax.readers import settings
from ucbvi_jax.readers.columns import NOWHERE, Labels, Listing, Outcomes

TOLERANCE = 1e-5  # rewards this close, relatively, are the same but for float32 or printing
FIT_ITERATIONS = 100
LISTED = 5  # states named in the note


def settled(
    listing: Listing, terminal: np.ndarray, terminal_pays: bool | None, labels: Labels
) -> tuple[Listing, np.ndarray, list[str]]:
    """The outcomes and the terminal states once `terminal_pays` is applied, and a note on what is paid."""
    if terminal_pays is not None:
        checks.flag("terminal_pays", terminal_pays)
    elif not (terminal.any() or listing.ends.any()):
        return listing, terminal, []
    outcomes, ends, _ = listing
    _, S, A = labels.shape
    state = outcomes.pair // A % S
    # A table can also mark a terminal state in its own rows, which then all loop and end the episode.
    goes_on = ~ends | (outcomes.successor != state)
    final = terminal | (np.bincount(state, goes_on, S) == 0)
    paying = final & (np.bincount(state, outcomes.r != 0, S) > 0)
    if not paying.any():
        unused = "terminal_pays has no effect: no terminal state has a reward of its own."
        return listing, terminal, [] if terminal_pays is None else [unused]

    own = paying[state]
    if terminal_pays is False:
        unpaid = outcomes._replace(r=np.where(own, 0.0, outcomes.r))
        note = f"Terminal states' own rewards are left out: {_listed(outcomes.only(own), labels)}."
        return listing._replace(outcomes=unpaid), terminal | paying, [note]
    entering = ~final[state] & ~ends & paying[outcomes.successor]
    if terminal_pays is None and entering.any() and len(twice := _paid_on_entry(outcomes, own, entering, labels)):
        raise ValueError(
            f"the terminal state {settings.label(twice[0], labels.states)} has a reward of its own that the table "
            "also pays for entering it, so it might be paid twice. Pass terminal_pays=False if the episode ends on "
            "entering, or terminal_pays=True if the state then pays its own reward once"
        )
    note = (
        "Terminal states pay their own rewards once, a step after they are entered: "
        f"{_listed(outcomes.only(own), labels)}. terminal_pays=False leaves these out."
    )
    return listing, terminal, [note]


def _paid_on_entry(outcomes: Outcomes, own: np.ndarray, entering: np.ndarray, labels: Labels) -> np.ndarray:
    """The terminal states whose own reward is also paid for entering them. The masks choose among the outcomes."""
    _, S, A = labels.shape
    pair, successor, p, r = outcomes
    owner, entered = pair[own] // A % S, successor[entering]
    mean = np.bincount(pair, p * r)[pair]
    _, move = np.unique(pair[entering] * S + entered, return_inverse=True)
    chance_of_entering = np.bincount(move, p[entering])[move]
    # A smaller chance than this is rounding, and dividing by it could overflow.
    mean_per_entry = mean[entering] / np.maximum(chance_of_entering, settings.FLOAT64_TOLERANCE)
    for on_entry in (r[entering], mean_per_entry):
        for own_reward in (r[own], mean[own]):
            if (same := _is_among(entered, on_entry, owner, own_reward)).any():
                return entered[same]
    prize = _prizes(outcomes, labels)
    return entered[_is_among(entered, prize[entering], owner, prize[own])]


def _is_among(state: np.ndarray, reward: np.ndarray, owner: np.ndarray, own_reward: np.ndarray) -> np.ndarray:
    """For each state and reward, whether the reward is not 0 and is one of that state's own."""
    # Complex numbers sort by their real part first, so these are in order of state and then of reward.
    known, slack = np.sort(owner + 1j * own_reward), TOLERANCE * abs(reward)
    first = np.searchsorted(known, state + 1j * (reward - slack), side="left")
    last = np.searchsorted(known, state + 1j * (reward + slack), side="right")
    return (reward != 0) & (last > first)


def _prizes(outcomes: Outcomes, labels: Labels) -> np.ndarray:
    """Each outcome's prize if the mean rewards are R = P @ prizes, with one prize for each next state. Otherwise 0."""
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import lsqr

    stages, S, A = labels.shape
    pair, successor, p, r = outcomes
    pairs, row = np.unique(pair, return_inverse=True)
    R = np.bincount(row, p * r)
    # Unless some state's actions pay differently, there may be so few equations that any rewards fit.
    same_state, same_reward = np.diff(pairs // A) == 0, np.isclose(R[1:], R[:-1], rtol=TOLERANCE, atol=0)
    if same_reward[same_state].all() or (successor == NOWHERE).any():
        return np.zeros(len(r))
    column = pair // (S * A) * S + successor
    P = csr_array((p, (row, column)), shape=(len(pairs), stages * S))
    R = R / abs(R).max()  # so that the squares in the fit cannot overflow
    prizes = lsqr(P, R, atol=1e-12, btol=1e-12, iter_lim=FIT_ITERATIONS)[0]
    typical = np.median(abs(R[R != 0]))
    fits = np.allclose(P @ prizes, R, rtol=TOLERANCE, atol=TOLERANCE * typical)
    return prizes[column] if fits else np.zeros(len(r))


def _listed(own: Outcomes, labels: Labels) -> str:
    """The first few states with their rewards, as in "1 in state goal, -2 to -1 in state pit"."""
    _, S, A = labels.shape
    owner = own.pair // A % S
    states, parts = np.unique(owner).tolist(), []
    for state in states[:LISTED]:
        low, high = own.r[owner == state].min(), own.r[owner == state].max()
        amount = f"{low:g}" if low == high else f"{low:g} to {high:g}"
        parts.append(f"{amount} in state {settings.label(state, labels.states)}")
    return ", ".join(parts) + (", ..." if len(states) > LISTED else "")
