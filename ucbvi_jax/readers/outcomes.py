"""The one door into `MDP`: every reader and built-in problem hands its outcomes to `from_outcomes`."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ucbvi_jax.grid_map import GridMap
from ucbvi_jax.mdp import MDP, check_sizes
from ucbvi_jax.options import Options
from ucbvi_jax.readers import settings, terminal_rewards, termination
from ucbvi_jax.readers.columns import COLUMNS, Labels, Outcomes, check_outcome_count, merged, read_columns


def from_outcomes(
    *columns: ArrayLike,
    states: int,
    actions: int,
    horizon: int,
    stage: ArrayLike | None = None,
    terminated: ArrayLike = False,
    notes: Sequence[str] = (),
    first_stage: int = 0,
    grid_map: GridMap | None = None,
    **options: Any,
) -> MDP:
    """Validate the five `COLUMNS` and store them, as `MDP.from_outcomes` describes.

    A reader passes on its `notes`, the `first_stage` that messages should count from, and any `grid_map`.
    """
    chosen = Options(**options)
    S, A, H = check_sizes(states, actions, horizon)
    if grid_map:
        if not grid_map.fits(S, A):
            raise ValueError(f"its map does not fit its {S:,} states and {A:,} actions")
        termination.refuse_cell(chosen.terminal, grid_map)
    names = settings.names("state", chosen.state_names, S), settings.names("action", chosen.action_names, A)
    labels = Labels((1 if stage is None else H, S, A), *names, first_stage)
    start = settings.start_distribution(chosen.start, S, labels.states)
    terminal = termination.terminal_mask(chosen.terminal, S, labels.states)
    discount = settings.discount(chosen.discount)
    noise = "none" if chosen.noise is None else chosen.noise

    named = dict(zip(COLUMNS, columns, strict=True), stage=0 if stage is None else stage, terminated=terminated)
    listing = read_columns(named, labels)
    listing, terminal, payment_notes = terminal_rewards.settled(listing, terminal, chosen.terminal_pays, labels)
    outcomes, stuck, labels = termination.with_endings(listing, terminal, start, labels)
    del listing  # its columns may be large, and have been copied
    if labels.shape[1] > S:
        notes = [*notes, f"State {settings.label(S, labels.states)} was added: it stands for the end of the episode."]
        S, start = check_sizes(S + 1, A, H)[0], np.append(start, 0)
    outcomes, idle = termination.with_terminal_loops(outcomes, labels.shape)
    outcomes, shape = merged(outcomes, S), labels.shape
    if discount < 1:
        outcomes, shape = merged(_discounted(outcomes, shape, H, discount), S), (H, S, A)

    counts, successor, p, r = _stored(outcomes, shape)
    mdp = MDP(
        S,
        A,
        H,
        offsets=np.concatenate([[0], counts.cumsum()]),
        successors=successor.astype(np.int32),
        probabilities=p,
        rewards=r,
        start=start,
        noise=noise,
        noise_scale=settings.noise_scale(noise, chosen.noise_scale),
        reward_range=settings.reward_range(r, chosen.reward_range, noise, H, discount),
        discount=discount,
        name=str(chosen.name),
        terminal=tuple(np.flatnonzero(idle.all(0)).tolist()),
        state_names=labels.states,
        action_names=labels.actions,
        map=grid_map,
    )
    termination.refuse_dead_ends(mdp, stuck, labels)
    return dataclasses.replace(mdp, notes=(*notes, *payment_notes, *termination.missing_stages(mdp, idle, labels)))


def to_columns(mdp: MDP) -> dict[str, np.ndarray]:
    """The reverse of `from_outcomes`. There is a stage column only if the MDP depends on the stage."""
    stage, state, action = np.unravel_index(mdp.pairs, mdp.outcome_counts.shape)
    columns = dict(zip(COLUMNS, (state, action, mdp.successors, mdp.probabilities, mdp.rewards), strict=True))
    return columns if mdp.stationary else {**columns, "stage": stage}


def _discounted(outcomes: Outcomes, shape: tuple[int, int, int], horizon: int, discount: float) -> Outcomes:
    """The outcomes of every stage, with stage h's rewards multiplied by discount^h."""
    stages, S, A = shape
    if stages < horizon:
        check_outcome_count(horizon * len(outcomes.pair))
        pair = (np.arange(horizon)[:, None] * S * A + outcomes.pair).ravel()
        outcomes = Outcomes(pair, *(np.tile(column, horizon) for column in outcomes[1:]))
    # Python's power, because NumPy's last bit depends on the processor, and so would the fingerprint.
    weights = np.array([discount**h for h in range(horizon)])
    return outcomes._replace(r=outcomes.r * weights[outcomes.pair // (S * A)] + 0.0)  # 0.0, never -0.0


def _stored(outcomes: Outcomes, shape: tuple[int, int, int]) -> tuple[np.ndarray, ...]:
    """Each pair's number of outcomes, and their three columns. Stages that are all the same are stored once."""
    stages = shape[0]
    columns = (np.bincount(outcomes.pair, minlength=math.prod(shape)), *outcomes[1:])
    by_stage = (column.reshape(stages, -1) for column in columns)  # lazy: unequal counts stop it before the rest
    if stages > 1 and all((column == column[0]).all() for column in by_stage):
        return tuple(column[: len(column) // stages].copy() for column in columns)
    return columns
