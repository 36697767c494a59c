"""What a fitted exponent does and does not show."""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ucbvi_jax.analysis.power_law import PowerLaw, log_slope
from ucbvi_jax.analysis.worst_cases.worst_case import WorstCase, fit_cases
from ucbvi_jax.core.formulas import log_term
from ucbvi_jax.engine.runtime.options import MAX_STEPS

MARGIN = 0.05  # of the exponent, for terms of lower order
BEND = 0.2  # local slopes further apart than this belong to no one power law
LINEAR = 0.95  # an exponent above this is no learning at all
MOSTLY_BLIND = 0.5  # of uniform play's regret: an agent that loses more has hardly begun
LEARNING = 0.9  # an agent learns if that share falls to this much of itself from the first N to the last
STARTED = 0.05  # start-up tends to be over once that share is this small
SHRINKING = 0.75  # the worst gap must fall to this much of itself; sqrt(N) takes it to a quarter or less
LEAST_RANGE = 16  # the largest N over the smallest; over less, any smooth curve looks straight
STEP = 4  # between the N that a verdict suggests
SLOW_EPISODES = 2**22  # past this N, exact simulation takes minutes


class Verdict(enum.StrEnum):
    """What a scaling check can conclude. Each equals its text."""

    CONSISTENT = "consistent with sqrt(N)"
    FASTER = "grows faster than sqrt(N)"
    SLOWER = "grows slower than sqrt(N)"
    BURN_IN = "not yet past burn-in"
    GRID = "the grid has no gap small enough"
    NO_POWER_LAW = "no single power law"
    INCONCLUSIVE = "inconclusive"
    FIXED = "no verdict for one fixed MDP"


class Judgement(NamedTuple):
    verdict: Verdict
    reason: str


class Finding(NamedTuple):
    """A judgement of worst cases, with the fit that it rests on."""

    fit: PowerLaw | None  # None without two N past start-up
    episodes: list[int]  # the N that were fitted
    verdict: Verdict
    reason: str


def allowed_exponents(episodes: Sequence[int], sizes: tuple[int, int, int] = (1, 1, 1)) -> tuple[float, float]:
    """From the slope of sqrt(N) to that of the bound's sqrt(N L) over these N, with a margin. `sizes` is (S, A, H)."""
    n = np.asarray(episodes, float)
    return 0.5 - MARGIN, float(log_slope(n, np.sqrt(n * log_term(*sizes, n)))) + MARGIN


def judge_curve(fit: PowerLaw, allowed: tuple[float, float]) -> Judgement:
    """Judge a curve by its shape alone. It passes only if its whole interval is allowed, so noise cannot pass it."""
    (low, high), (least, most) = fit.interval, allowed
    band = f"{least:.2f} to {most:.2f}, the exponents that sqrt(N) and the bound's logarithm allow here"
    if fit.local_intervals[:, 0].max() - fit.local_intervals[:, 1].min() > BEND:
        slopes = f"{fit.local_slopes.min():.2f} to {fit.local_slopes.max():.2f}"
        return Judgement(Verdict.NO_POWER_LAW, f"Local slopes range from {slopes}, so one exponent would mislead.")
    if low > LINEAR:
        return Judgement(Verdict.FASTER, "Regret is linear: the agent does not learn, or not within these N.")
    if low > most:
        return Judgement(Verdict.FASTER, f"The interval lies above {band}.")
    if high < least:
        return Judgement(Verdict.SLOWER, f"The interval lies below {band}. No worst case stays there for ever.")
    if least <= low and high <= most:
        return Judgement(Verdict.CONSISTENT, f"The interval lies within {band}.")
    return Judgement(Verdict.INCONCLUSIVE, f"The interval crosses an end of {band}. Use more runs or a wider range.")


def judge_worst_cases(cases: Sequence[WorstCase], sizes: tuple[int, int, int], leap: float = 0.0) -> Finding:
    """Fit the N past start-up and judge them as `judge_curve` does, unless their shape would mean nothing."""

    def fitted(some: Sequence[WorstCase]) -> Finding:
        episodes = [case.episodes for case in some]
        fit = fit_cases(episodes, some, leap)
        return Finding(fit, episodes, *judge_curve(fit, allowed_exponents(episodes, sizes)))

    starting = [index for index, case in enumerate(cases) if case.starting]
    late = cases[starting[-1] + 1 :] if starting else cases
    found = fitted(late) if len(late) > 1 else Finding(None, [], Verdict.BURN_IN, "")

    def instead(verdict: Verdict, reason: str) -> Finding:
        return found._replace(verdict=verdict, reason=reason)

    if short := [case for case in cases if not case.complete and not case.capped]:
        reason = f"At N = {short[-1].episodes:,} a gap below {short[-1].gaps[-1]:.3g} could cost more. Extend the grid."
        return instead(Verdict.GRID, reason)
    enough = is_wide_enough(found.episodes)
    if enough and found.verdict == Verdict.FASTER:
        return found
    # An agent that keeps exploring too much loses most on the largest gap at every N. That is no start-up.
    if not (enough and found.verdict == Verdict.CONSISTENT) and not _has_hardly_begun(cases):
        whole = fitted(cases)
        if whole.verdict == Verdict.FASTER:
            return whole
    if not enough:
        last = cases[starting[-1]]
        sign = "some runs never left the cap" if last.capped else "the largest gap is the worst"
        advice = _advice(late[0].episodes if late else _end_of_start_up(last), sizes, leap)
        return instead(Verdict.BURN_IN, f"At N = {last.episodes:,} {sign}, so too few N are past start-up. {advice}")
    if found.verdict == Verdict.SLOWER:
        reason = "Growth is slower than any worst case can keep up, so terms of lower order still dominate."
        return instead(Verdict.BURN_IN, f"{reason} {_advice(late[-1].episodes, sizes, leap)}")
    # A worst gap that does not shrink is one fixed MDP, whose slope passes through 1/2 on its way from 1 to 0.
    if late[-1].gap > SHRINKING * late[0].gap:
        return instead(*_judge_unmoved_gap(late[-1]))
    return found


def is_wide_enough(episodes: Sequence[int]) -> bool:
    """Whether these increasing N can carry a verdict."""
    return len(episodes) >= 3 and episodes[-1] >= LEAST_RANGE * episodes[0]


def judge_fixed(cases: Sequence[WorstCase]) -> Judgement:
    reason = "On one MDP regret is linear at first and logarithmic in the end, so a slope of 1/2 is only a crossover."
    if capped := [case.episodes for case in cases if case.capped]:
        reason += f" Up to N = {capped[-1]:,} some runs never left the cap."
    return Judgement(Verdict.FIXED, reason)


def _has_hardly_begun(cases: Sequence[WorstCase]) -> bool:
    """Whether fast growth is explained by the cap, or by an agent that is learning but still mostly blind."""
    first, last = cases[0].share_of_uniform, cases[-1].share_of_uniform
    return any(case.capped for case in cases) or (first > MOSTLY_BLIND and last < LEARNING * first)


def _end_of_start_up(case: WorstCase) -> int:
    """A guess. Start-up costs about the same at any N, so its share of uniform play's regret falls like 1 / N."""
    episodes, share = STEP * case.episodes, case.share_of_uniform / STEP
    while share > STARTED:
        episodes, share = STEP * episodes, share / STEP
    return episodes


def _advice(first: int, sizes: tuple[int, int, int], leap: float) -> str:
    episodes = [first, STEP * first, STEP**2 * first]
    if episodes[-1] * sizes[-1] > MAX_STEPS:
        return "Larger N are out of reach: use smaller sizes or a smaller bonus."
    how = ", with leap=0.01 if the agent can leap" if episodes[-1] > SLOW_EPISODES and not leap else ""
    return f"Try N = {', '.join(map(str, episodes))}{how}."


def _judge_unmoved_gap(last: WorstCase) -> Judgement:
    stays = f"The worst gap does not shrink as N grows: it is {last.gap:.3g} at N = {last.episodes:,}."
    below = last.gaps[last.gaps < last.gap]
    if len(below) and below[0] < last.gap / 2:
        return Judgement(Verdict.INCONCLUSIVE, f"{stays} Add gaps between that and the next, {below[0]:.3g}.")
    return Judgement(Verdict.INCONCLUSIVE, f"{stays} Rare stuck runs can do that. Use more runs or larger N.")
