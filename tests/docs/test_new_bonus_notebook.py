import json
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import ucbvi_jax as uj


@pytest.mark.slow
def test_the_notebook_goes_from_a_bonus_to_a_figure(tmp_path, monkeypatch):
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks" / "new_bonus.ipynb", as_version=4)
    stored = json.dumps(notebook)
    assert stored.count("image/png") == 2 and "site-packages" not in stored

    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    parameters.source = "EPISODES, MDPS, RUNS, STATES = 100, 2, 9, [4]"
    monkeypatch.delenv("MPLBACKEND")  # so that the kernel draws inline
    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    out = tmp_path / "out" / "new_bonus"
    assert uj.studies.status(out).counts["done"] == 2
    assert (out / "figure.pdf").read_bytes().startswith(b"%PDF") and (out / "report" / "report.html").exists()
