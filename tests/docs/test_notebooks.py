import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
SMALL = {
    "lecture": "ROUNDS, ARMS, HORIZONS, EPISODES = 200, [2], [4], 200",
    "exponents": "EPISODES, RUNS, LEAP = [1e2, 1e3, 1e4], 20, 0.1\n"
    "SIZES = dict(states=[2], actions=[2], horizons=[2], episodes=EPISODES)",
    "hard_mdp": "STEPS, MDPS, N, RUNS = 2, 4, 100, 36",
    "sqrt_n": "EPISODES, RUNS, LEAP = [2**7, 2**9, 2**11], 20, 0.1",
}


def figures(notebook):
    return [sum("image/png" in output.get("data", {}) for output in cell.get("outputs", [])) for cell in notebook.cells]


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_notebook_runs_and_is_stored_with_its_figures(name, tmp_path, monkeypatch):
    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    stored = figures(notebook)
    assert sum(stored) >= 2 and "site-packages" not in json.dumps(notebook)

    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    parameters.source = SMALL[name]
    monkeypatch.delenv("MPLBACKEND")  # so that the kernel draws inline
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert figures(notebook) == stored


def test_a_notebook_gets_a_progress_bar_and_each_figure_once(tmp_path, monkeypatch):
    sources = [
        "import matplotlib.pyplot as plt, ucbvi_jax as uj\n"
        "from ucbvi_jax.engine.runtime import progress\n"
        "progress.REDRAW_SECONDS = 0\n"
        "comparison = uj.compare(uj.envs.needle(), {'a': uj.Uniform()}, 100, 32)",
        "comparison.plot()",
        "comparison.plot();",
        "figure = comparison.plot()",
        "comparison.plot(ax=plt.subplots(1, 2)[1])",
        "comparison.results['a'].plot()",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    bars = []

    class Listening(NotebookClient):
        def process_message(self, msg, cell, cell_index):
            if msg["msg_type"] == "update_display_data":
                bars.append(msg["content"]["data"].get("text/html"))
            return super().process_message(msg, cell, cell_index)

    monkeypatch.delenv("MPLBACKEND")
    Listening(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    assert figures(notebook) == [0, 1, 1, 1, 1, 1]
    assert '<progress value="0.000"' in bars[0] and '<progress value="1.000"' in bars[-2]
    assert [output.data for output in notebook.cells[0].outputs] == [{"text/plain": ""}]
