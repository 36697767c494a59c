"""An audit as plain text."""

from collections.abc import Mapping

import pandas as pd

from ucbvi_jax.analysis.proof.findings import Audit, ProofStep
from ucbvi_jax.analysis.proof.tally import Violation

ALGEBRA = " (algebra: it cannot fail)"


def as_text(audit: Audit) -> str:
    terms, totals = audit.terms, audit.totals
    table = pd.DataFrame({name: _row(step, audit.runs) for name, step in audit.steps.items()}).T
    exploring, lost = totals["exploring"], totals["exploring_regret"]
    lines = [
        f"{terms.mdp.name}: {audit.runs:,} runs of {terms.episodes:,} episodes, delta = {terms.delta:.3g}",
        "",
        *(f"{name:8} {step.statement}{ALGEBRA if step.algebra else ''}" for name, step in audit.steps.items()),
        "",
        table.to_string(),
        "",
        "Per run, regret is {regret:,.5g}. Its bound, V^ - V^pi, sums to {width:,.5g}".format(**totals),
        "  = bonus {bonus:,.5g} + model error {model_error:,.5g} - cap {cap:,.5g}".format(**totals)
        + f" (largest relative error {audit.identity_error:.1e}).",
        f"{exploring:,.1f} episodes explore (V^ - V^pi > {terms.epsilon:g}) and lose {lost:,.5g}; "
        f"{terms.episodes - exploring:,.1f} exploit and lose {totals['regret'] - lost:,.5g}.",
    ]
    return "\n".join(lines + audit.notes)


def failures_as_text(audits: Mapping[float, Audit]) -> str:
    """One row per bonus scale."""
    rows = [
        {"scale": scale, **{name: _failures(step, audit.runs) for name, step in audit.steps.items()}}
        | {"regret": f"{audit.totals['regret']:,.5g}"}
        for scale, audit in audits.items()
    ]
    return "Runs in which each step failed at least once:\n" + pd.DataFrame(rows).to_string(index=False)


def _row(step: ProofStep, runs: int) -> dict[str, str]:
    # A rare failure must not be rounded up to 100%.
    held = _why_certain(step) or f"{min(step.held, 0.9999) if step.runs_failed else 1:.2%}"
    sides = {name: f"{getattr(step, name):,.4g}" for name in ("left", "right", "slack")}
    first = _place(step.first_violation) if step.first_violation else "none"
    return {"held": held, "runs failed": f"{step.runs_failed}/{runs}", **sides, "first violation": first}


def _failures(step: ProofStep, runs: int) -> str:
    return _why_certain(step) or f"{step.runs_failed}/{runs}"


def _why_certain(step: ProofStep) -> str | None:
    """The word for a step that held because it had to. One that failed all the same is a fault, and is not hidden."""
    if step.runs_failed:
        return None
    if step.algebra:
        return "algebra"
    return "vacuous" if step.vacuous == 1 else None


def _place(violation: Violation) -> str:
    entry = "".join(f", {axis}={index}" for axis, index in zip("hsa", violation.where, strict=False))
    return f"episode {violation.episode:,}, run {violation.run}{entry}"
