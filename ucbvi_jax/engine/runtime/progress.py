"""The progress bar, in a terminal or a notebook."""

import contextlib
import functools
import html
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

Advance = Callable[[int], None]
REDRAW_SECONDS = 0.2  # Jupyter drops output that comes too often
BLANK = {"text/plain": ""}


def progress_bar(label: str, total: int, show: bool = True) -> contextlib.AbstractContextManager[Advance]:
    """Gives a function that advances a bar, from any thread. Without a notebook or a terminal nothing is shown."""
    if show and Console().is_jupyter:
        return _notebook_bar(label, total)
    if show and sys.stderr.isatty():
        return _terminal_bar(label, total)
    return contextlib.nullcontext(lambda count: None)


@contextlib.contextmanager
def _terminal_bar(label: str, total: int) -> Iterator[Advance]:
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda count: bar.advance(task, count)


@contextlib.contextmanager
def _notebook_bar(label: str, total: int) -> Iterator[Advance]:
    """Plain HTML, since rich's bar would need ipywidgets."""
    from IPython import get_ipython

    output, lock = _output_of_cell(get_ipython().execution_count), threading.Lock()
    done, next_redraw = 0, 0.0

    def advance(count: int) -> None:
        nonlocal done, next_redraw
        with lock:
            done += count
            if time.monotonic() >= next_redraw:
                share = done / max(total, 1)
                bar = f'{html.escape(label)} <progress value="{share:.3f}"></progress> {share:.0%}'
                output.update({"text/html": bar, "text/plain": f"{label} {share:.0%}"}, raw=True)
                next_redraw = time.monotonic() + REDRAW_SECONDS

    advance(0)
    try:
        yield advance
    finally:
        with lock:
            next_redraw = float("inf")  # after an interrupt, a worker may still report
            output.update(BLANK, raw=True)


@functools.lru_cache(maxsize=1)
def _output_of_cell(execution_count: int) -> Any:
    """The bars of one cell take turns in one output, since a finished bar leaves a blank one behind."""
    from IPython.display import display

    return display(BLANK, raw=True, display_id=True)
