"""Folders that earlier releases wrote still open and go on.

`format1_run` is a tiny StarDist on simulated nuclei, stopped at step 22 of 60 by commit b175117.
Never write it anew.
"""

import shutil
from pathlib import Path

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore


def test_a_run_of_format_1_goes_on_with_the_optimiser_that_it_began_with(tmp_path):
    run = nmt.Run(shutil.copytree(Path(__file__).with_name("format1_run"), tmp_path / "run"))
    assert len(run.events()) == len((run.path / "events.jsonl").read_text().splitlines())
    assert (run.status, run.record.step, run.record.plan.optimiser) == ("stopped", 22, "adam")
    before = run.scores.held_out_loss
    nmt.resume(run, on_event=ignore)
    assert (run.status, run.record.step) == ("finished", 60)
    assert [attempt.first_step for attempt in run.record.attempts] == [0, 22]
    assert run.scores.held_out_loss < before
    assert "Muon" not in (run.path / "report.html").read_text()
