"""The `ucbvi` command. Commands import what they need when called, so that `--help` is quick."""

import os
import sys

import typer

from ucbvi_jax import ulimits
from ucbvi_jax.cli import compare, demo, run, solve, studies, theory

# JAX 0.10 otherwise dispatches each step of a loop on its own. Only the owner of a process can set this.
WHOLE_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"

app = typer.Typer(
    help="Exact regret of exploration algorithms on finite-horizon tabular MDPs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    solve.solve,
    run.run,
    compare.compare,
    compare.tune,
    theory.exponents,
    theory.scaling,
    theory.audit,
    studies.sweep,
    studies.status,
    studies.report,
):
    app.command()(command)


@app.callback()
def check_limits(context: typer.Context) -> None:
    if context.invoked_subcommand not in ("solve", "status", "report"):  # these never start JAX
        ulimits.require_room_for_jax()


def main() -> None:
    # Users' own agents and bonuses are found in the current folder, after everything that is installed.
    sys.path.append(os.getcwd())
    os.environ.setdefault("MPLBACKEND", "agg")
    os.environ.setdefault("XLA_FLAGS", WHOLE_LOOPS)
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        print("error:", " ".join(str(error).split()) or "out of memory", file=sys.stderr)
        sys.exit(2)
