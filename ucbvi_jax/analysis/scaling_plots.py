"""Figures of the scaling check."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ucbvi_jax.analysis import bounds
from ucbvi_jax.analysis.intervals import Interval
from ucbvi_jax.analysis.plots import Panels, draw_line, line_style, literal, new_axes, panels
from ucbvi_jax.analysis.worst_cases.scaling import Scaling

BOUND_STYLE: dict[str, Any] = {"color": "0.35", "linewidth": 1.2}


def plot_scaling(checks: Mapping[str, Scaling], ax: Panels | None = None, **style: Any) -> Any:
    """Draw regret among the bounds, and beside it regret / sqrt(N). Returns the new figure, or else `ax`.

    Args:
        checks: A dictionary from labels to checks of one family.
        ax: Axes for the first panel alone, or a pair for both. By default a new figure has both.
        style: matplotlib's line properties, such as `marker`.
    """
    if len({_family_of(check) for check in checks.values()}) != 1:
        raise ValueError("one figure shows one or more checks of the same family")
    style = {"marker": "o", "markersize": 4} | line_style("plot_scaling", style)
    drawn, axes = panels(ax, 2, (10.5, 5))
    first = next(iter(checks.values()))
    measure = "regret" if first.fixed else "worst-case regret"
    for panel, draw in zip(axes, (_draw_regret, _draw_over_sqrt_n), strict=False):
        panel.set_xscale("log", base=10 if first.episodes[-1] % 10 == 0 else 2)
        panel.set(yscale="log", xlabel="episodes N (a separate run for each)")
        panel.grid(alpha=0.25)
        draw(panel, checks, measure, style)
    starting = not all(check.fixed or check.fitted.all() for check in checks.values())
    title = bars_title([check.leap for check in checks.values()], starting)
    if ax is None:
        drawn.legend(loc="outside lower center", ncols=2, frameon=False, title=title)
    else:
        axes[0].legend(title=title.replace("; ", "\n"), fontsize="small", title_fontsize="x-small")
    return drawn


def plot_gaps(check: Scaling, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw regret / sqrt(N) against the gap, for each N. Under sqrt(N) the peak moves left and keeps its height.

    Args:
        check: What `check_scaling` returned for a family.
        ax: The axes to draw in. By default, those of a new figure.
        style: matplotlib's line properties, such as `marker`.
    """
    if check.fixed:
        raise ValueError("one fixed MDP has no gaps to plot")
    style, ax = line_style("plot_gaps", style), new_axes(ax)
    for case in check.cases:
        draw_line(
            ax, case.gaps, case.profile / np.sqrt(case.episodes), style, marker="o", label=f"N = {case.episodes:,}"
        )
    ax.set(xscale="log", xlabel="gap", ylabel="mean regret / √N", ylim=(0, None))
    ax.grid(alpha=0.25)
    ax.legend(fontsize="small", title=f"leapt at {check.leap:g}" if check.leap else None)
    return ax


def bars_title(leaps: Iterable[float], hollow: bool) -> str:
    """What a figure's bars and any `hollow` points mean, and the tolerances of its leaps."""
    parts = ["bars: 95% confidence interval of the mean"]
    if tolerances := [f"{leap:g}" for leap in sorted(set(leaps)) if leap]:
        parts.append(f"leapt at {', '.join(tolerances)}")
    if hollow:
        parts.append("hollow: start-up, not fitted")
    return "; ".join(parts)


def draw_bars(ax: Axes, x: np.ndarray, regret: Interval, solid: np.ndarray, style: Mapping[str, Any]) -> Any:
    """Means with their intervals, hollow where they are not `solid`. Returns their colour."""
    line = ax.errorbar(x, regret.mean, regret.mean - regret.low, capsize=3, **style)[0]
    if not solid.all():
        size = (1.5 * line.get_markersize()) ** 2
        ax.scatter(x[~solid], regret.mean[~solid], size, "white", edgecolors=line.get_color(), zorder=3)
    return line.get_color()


def write_slopes(ax: Axes, x: np.ndarray, y: np.ndarray, slopes: np.ndarray, color: Any) -> None:
    """Each local slope, above its stretch of a curve on logarithmic axes."""
    points = np.log([x, y]).T
    for slope, middle in zip(slopes, np.exp((points[1:] + points[:-1]) / 2), strict=True):
        place: dict[str, Any] = {"xytext": (-4, 6), "textcoords": "offset points", "ha": "center"}
        ax.annotate(f"{slope:.2f}", middle, fontsize="small", color=color, **place)


def draw_bound(ax: Axes, x: np.ndarray, bound: np.ndarray, vacuous: np.ndarray, **style: Any) -> None:
    """A bound, crossed out where it is vacuous."""
    if vacuous.any():
        style |= {"label": f"{style['label']} (× vacuous: no policy loses that much)", "marker": "x"}
    # Drawn like the measurements, so that the legend lists it after them.
    ax.errorbar(x, bound, markevery=list(vacuous), **BOUND_STYLE, **style)


def _family_of(check: Scaling) -> Any:
    """Each agent gets the place of the better choice that is hardest for it, so those are one family."""
    mdp = check.mdp
    return mdp.fingerprint if check.family_seed is None else (mdp.name, mdp.states, mdp.actions, mdp.horizon)


def _draw_regret(ax: Axes, checks: Mapping[str, Scaling], measure: str, style: dict[str, Any]) -> None:
    for label, check in checks.items():
        exponent = "" if check.exponent is None else f"exponent {check.exponent:.2f}, "
        summary = "" if check.fixed else f": {exponent}{check.verdict}"
        _draw_bars(ax, check, 1.0, {"label": literal(label + summary.replace("sqrt(N)", "√N"))} | style)
    first = next(iter(checks.values()))
    _draw_bounds(ax, first)
    mdp = first.mdp
    ax.set(ylabel=measure, title=literal(f"{mdp.name} (S={mdp.states}, A={mdp.actions}, H={mdp.horizon})"))


def _draw_over_sqrt_n(ax: Axes, checks: Mapping[str, Scaling], measure: str, style: dict[str, Any]) -> None:
    for check in checks.values():
        root = np.sqrt(check.episodes)
        color = _draw_bars(ax, check, root, style)
        write_slopes(ax, check.episodes, check.regret.mean / root, check.local_slopes, color)
    ax.set(ylabel=f"{measure} / √N", title="flat means √N; numbers are local slopes")
    # A narrow range would magnify a nearly flat curve into a steep one. Axes that are drawn in again must still grow.
    low, high = ax.dataLim.intervaly
    ax.set_ylim(low / 2 if low > 0 else None, high * 2, auto=None)


def _draw_bars(ax: Axes, check: Scaling, divisor: np.ndarray | float, style: dict[str, Any]) -> Any:
    regret = Interval(*(curve / divisor for curve in check.regret))
    return draw_bars(ax, check.episodes, regret, check.fitted | check.fixed, style)


def _draw_bounds(ax: Axes, check: Scaling) -> None:
    mdp, n = check.mdp, check.episodes
    if mdp.name == "bandit" and mdp.horizon == 1:
        label, bound, others = "UCB's bound, K + 4√(KTL)", bounds.bandit_bound(mdp.actions, n), []
    else:
        label, bound = "the lecture's bound, as stated", bounds.lecture_bound(mdp, n)
        others = [("H²√(SAN)", ":", bounds.sharper_rate(mdp, n))]
    draw_bound(ax, n, bound * mdp.reward_span, bounds.is_vacuous(bound, mdp, n), linestyle="--", label=label)
    if mdp.name == "hard_tree" and not check.fixed:
        others.append(("lower bound for any agent", "-.", bounds.tree_lower_bound(mdp, n)))
    for label, linestyle, curve in others:
        if np.isfinite(curve).any():
            ax.errorbar(n, curve * mdp.reward_span, linestyle=linestyle, label=label, **BOUND_STYLE)
