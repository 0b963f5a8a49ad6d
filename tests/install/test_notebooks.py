"""With a real Jupyter kernel."""

import json
import re
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import nbformat
import pytest
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import Fallback, Started, Step, Validation
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.results.curves import Curves, loss_svg

EXAMPLES = Path(__file__).parents[2] / "examples"
TIMEOUT = 600


@pytest.fixture
def kernel(tmp_path):
    """Of this Python, whatever kernels the user has."""
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(cwd=tmp_path)
    yield manager
    manager.shutdown_kernel(now=True)


def outputs_of(name, kernel, shorter):
    notebook = nbformat.read(EXAMPLES / name, as_version=4)
    (cell,) = (cell for cell in notebook.cells if "(minutes=1" in cell.source)
    cell.source = cell.source.replace("(minutes=1", f"({shorter}")
    client = NotebookClient(notebook, km=kernel, timeout=TIMEOUT)
    client.execute()
    client.kc.stop_channels()
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def shown(outputs, kind):
    return [output.data[kind] for output in outputs if kind in output.get("data", {})]


def test_the_segmentation_example(kernel):
    outputs = outputs_of("segment_nuclei.ipynb", kernel, "steps=100, filters=8, rays=32")
    plot, summary = shown(outputs, "text/html")
    assert "step 100" in plot
    assert "StarDist 3D: finished" in summary and "F1" in summary
    assert shown(outputs, "image/png")


def test_the_denoising_example(kernel):
    outputs = outputs_of("denoise.ipynb", kernel, "steps=200, filters=8")
    printed = "".join(output.get("text", "") for output in outputs)
    before, after = map(float, re.findall(r"([\d.]+) dB", printed))
    assert after > before + 3


INTERRUPTED = """
import napari_metal_trainer as nmt
from napari_metal_trainer.data.simulation.samples import simulated_noisy_stack
noisy = simulated_noisy_stack(shape=(192, 192))[0]
run = nmt.train(nmt.N2VSettings(minutes=60, filters=8, device="cpu"), noisy, out="run")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="not tried there")
def test_an_interrupt_ends_the_cell_normally_with_a_usable_model(kernel, tmp_path):
    updates = []

    def interrupt_once_the_plot_has_moved(message):
        if message["msg_type"] == "update_display_data":
            updates.append(message)
            if len(updates) == 2:
                kernel.interrupt_kernel()

    client = kernel.client()
    client.start_channels()
    try:
        client.wait_for_ready(TIMEOUT)
        reply = client.execute_interactive(
            INTERRUPTED, output_hook=interrupt_once_the_plot_has_moved, timeout=TIMEOUT
        )
        assert reply["content"]["status"] == "ok"
        check = "assert run.predict(noisy).std() < noisy.std()"
        assert client.execute_interactive(check, timeout=TIMEOUT)["content"]["status"] == "ok"
    finally:
        client.stop_channels()
    assert nmt.Run(tmp_path / "run").status == "stopped"


def test_a_summary_keeps_text_as_text(n2v_run, tmp_path):
    folder = tmp_path / "R&D's"
    folder.mkdir()
    shutil.copy(n2v_run.path / "events.jsonl", folder)
    record = json.loads((n2v_run.path / "run.json").read_bytes())
    message = "<b>cells</b> & more.tif cannot be read."
    (folder / "run.json").write_text(json.dumps(record | {"status": "failed", "message": message}))

    page = ElementTree.fromstring(nmt.Run(folder)._repr_html_())
    cells = [cell.text for cell in page.iter("td")]
    assert message in cells and str(folder) in cells
    assert page.find("{*}svg") is not None


def step(number, loss=1.0):
    return Step(step=number, loss=loss, fraction=0, seconds=0.1, seconds_left=1)


def test_the_plot_forgets_steps_that_a_fallback_repeats():
    curves = Curves()
    assert loss_svg(curves) == ""
    for event in (
        *map(step, (1, 2, 3)),
        Validation(step=3, loss=1, best=True),
        Fallback(step=3, kind="freeze", message="The GPU froze."),
        Started(attempt=Attempt(threads=1), step=1),
        step(2, loss=0.0),
    ):
        curves.add(event)
    assert (curves.training, curves.held_out) == ([(1, 1.0), (2, 0.0)], [])
    assert "Fallback" in "".join(ElementTree.fromstring(loss_svg(curves)).itertext())


def test_the_plot_of_a_long_run_stays_small():
    curves = Curves(training=[(n, 1 / n) for n in range(1, 100_000)])
    assert len(loss_svg(curves)) < 10_000
