"""The figure of the four exponents."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes

from ucbvi_jax.analysis.bounds import LECTURE_EXPONENTS
from ucbvi_jax.analysis.plots import Panels, line_style, literal, panels
from ucbvi_jax.analysis.scaling_plots import bars_title, draw_bars, draw_bound, write_slopes
from ucbvi_jax.analysis.worst_cases.exponents import Exponents

NAMES = {"N": "episodes N", "S": "states S", "A": "actions A", "H": "horizon H"}
BOUND = "the lecture's bound, 2H²S√(ANL)"


def plot_exponents(checks: Mapping[str, Exponents], ax: Panels | None = None, **style: Any) -> Any:
    """Draw regret under the lecture's bound against N, S, A and H. Returns the new figure, or else `ax`.

    Args:
        checks: A dictionary from labels to checks of one family, from the same smallest sizes.
        ax: Axes for the first panel alone, or a list for up to four. By default a new figure has all four.
        style: matplotlib's line properties, such as `marker`.
    """
    settings = {(check.scaling.mdp.name, *(check.base[axis] for axis in "SAH")) for check in checks.values()}
    if len(settings) != 1:
        raise ValueError("one figure shows one or more checks of the same family, from the same smallest sizes")
    style = {"marker": "o", "markersize": 4} | line_style("plot_exponents", style)
    drawn, axes = panels(ax, len(NAMES), (12, 4))
    for panel, axis in zip(axes, NAMES, strict=False):
        _draw_panel(panel, axis, checks, style)
    axes[0].set_ylabel(f"worst-case regret on {settings.pop()[0]}")
    starting = any(not growth.fitted.all() for check in checks.values() for growth in check.growth.values())
    title = "numbers: local slopes; " + bars_title([check.scaling.leap for check in checks.values()], starting)
    if ax is None:
        entries = axes[0].get_legend_handles_labels()
        drawn.legend(*entries, loc="outside lower center", ncols=2, frameon=False, title=title)
    else:
        axes[0].legend(title=title.replace("; ", "\n"), fontsize="small", title_fontsize="x-small")
    return drawn


def _draw_panel(ax: Axes, axis: str, checks: Mapping[str, Exponents], style: dict[str, Any]) -> None:
    ax.set(xscale="log", yscale="log")
    for label, check in checks.items():
        growth, verdict = check.growth[axis], check.verdict.replace("sqrt(N)", "√N")
        own = {"label": literal(f"{label}: {verdict}")} | style
        color = draw_bars(ax, growth.values, growth.regret, growth.fitted, own)
        write_slopes(ax, growth.values, growth.regret.mean, growth.local_slopes, color)
    # Agents may have needed different N, and each N has its own bound.
    by_episodes = {check.base["N"]: check.growth[axis] for check in checks.values()}
    for index, growth in enumerate(by_episodes.values()):
        draw_bound(ax, growth.values, growth.bound, growth.vacuous, linestyle="--", label="_" * index + BOUND)

    exponents = [check.exponents[axis] for check in checks.values()]
    measured = ", ".join("none" if exponent is None else f"{exponent:.2f}" for exponent in exponents)
    ax.set_title(f"exponent of {axis}: {measured}\nthe bound's: {LECTURE_EXPONENTS[axis]:g}")
    held = {name: dict.fromkeys(f"{check.base[name]:.7g}" for check in checks.values()) for name in NAMES}
    fixed = ", ".join(f"{name} = {' or '.join(values)}" for name, values in held.items() if name != axis)
    ax.set_xlabel(f"{NAMES[axis]}\n{fixed.replace('e+0', 'e').replace('e+', 'e')}")
    if axis != "N":
        values = sorted({int(value) for check in checks.values() for value in check.growth[axis].values})
        ax.set_xticks(values, [str(value) for value in values])
        ax.set_xticks([], minor=True)
    ax.margins(0.08)
    ax.grid(alpha=0.25)
