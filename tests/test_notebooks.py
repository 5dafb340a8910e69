from pathlib import Path

import jax
import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("colab/*.ipynb"))
pytestmark = pytest.mark.parametrize("path", NOTEBOOKS, ids=[path.stem for path in NOTEBOOKS])


def test_no_output_is_kept_and_the_source_comes_first(path):
    nbformat.validate(notebook := nbformat.read(path, 4))
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code)
    assert code[0].source.startswith("SOURCE = ")


@pytest.mark.full
def test_it_runs_and_shows_pictures(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    notebook.cells[1].source += "\nQUICK = True"
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", jax.config.jax_compilation_cache_dir)
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")  # An accelerator would download weights.
    nbclient.execute(notebook, cwd=tmp_path, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) >= 2
    assert not list(tmp_path.iterdir())
