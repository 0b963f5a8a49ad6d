import hashlib
import io
import threading
from zipfile import ZipFile

import numpy as np
import pytest
import yaml
from run_copies import contents

import napari_metal_trainer as nmt
from napari_metal_trainer.cli import main
from napari_metal_trainer.core.events import Phase, ignore
from napari_metal_trainer.results.models.folder import open_model


def test_a_folder_holds_the_model_and_its_saved_threshold(run, tmp_path):
    (run.model_path / "._weights_best.h5").write_bytes(b"left by macOS")
    run.review(threshold=0.8)
    out = tmp_path / "new" / "my model"
    assert main(["export", str(run.path), "--out", str(out)]) == 0
    assert open_model(out).thresholds.prob == 0.8
    assert [path.name for path in out.parent.iterdir()] == ["my model"]
    assert not list(out.glob(".*"))
    before = contents(out)
    assert main(["export", str(run.path), "--out", str(out)]) == 2
    assert contents(out) == before


def test_a_package_describes_what_it_holds(denoiser, tmp_path):
    out = tmp_path / "Zellkerne ü.ZIP"
    assert main(["export", str(denoiser.path), "--out", str(out), "--author", "Lab: #3"]) == 0
    with ZipFile(out) as package:
        rdf = yaml.safe_load(package.read("rdf.yaml"))
        (source,), (result,) = rdf["inputs"], rdf["outputs"]
        weights = rdf["weights"]["tensorflow_saved_model_bundle"]
        files = [weights, source["test_tensor"], result["test_tensor"], *rdf["attachments"]]
        assert all(
            hashlib.sha256(package.read(f["source"])).hexdigest() == f["sha256"] for f in files
        )
        assert "saved_model.pb" in ZipFile(io.BytesIO(package.read(weights["source"]))).namelist()
        noisy, denoised = (np.load(io.BytesIO(package.read(f["source"]))) for f in files[1:3])
        package.extractall(tmp_path / "unzipped")
    assert rdf["authors"] == [{"name": "Lab: #3"}] and "license" not in rdf
    assert [axis["scale"] for axis in source["axes"][1:4]] == [1.5, 0.75, 0.75]
    assert denoised.mean() == pytest.approx(noisy.mean(), rel=0.05)
    assert np.diff(denoised, axis=3).std() < np.diff(noisy, axis=3).std() / 2
    assert open_model(tmp_path / "unzipped").network == denoiser.record.plan.network


def test_the_smallest_input_of_a_3d_stardist_package_holds_a_nucleus(run, tmp_path):
    with ZipFile(run.export(tmp_path / "model.zip", on_event=ignore)) as package:
        axes = yaml.safe_load(package.read("rdf.yaml"))["inputs"][0]["axes"][1:4]
        labels = np.load(io.BytesIO(package.read("test_output.npy")))
    assert labels.any()
    assert tuple(axis["size"]["min"] for axis in axes) == labels.shape[1:4]


def test_a_cancelled_export_changes_nothing(run, tmp_path):
    (tmp_path / "model.zip").write_bytes(b"an earlier export")
    before, stop = contents(tmp_path), threading.Event()

    def cancel_once_the_engine_runs(event):
        if isinstance(event, Phase):
            stop.set()

    for out in ("model.zip", "new/deeper/model"):
        with pytest.raises(nmt.CancelledError):
            run.export(tmp_path / out, on_event=cancel_once_the_engine_runs, stop=stop)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("out", "options", "problem"),
    [
        ("m.zip", {"license": "free for all"}, "SPDX"),
        ("m.zip", {"name": "a/b"}, "5 to 128"),
        ("folder", {"authors": "Lab"}, r"end the file's name in \.zip"),
        ("nuclei run/model/copy", {}, "own model folder"),
        ("nuclei run/run.json/m.zip", {}, "cannot be written"),
    ],
)
def test_a_refused_export_changes_nothing(run, tmp_path, out, options, problem):
    before = contents(tmp_path)
    with pytest.raises(nmt.InputError, match=problem):
        run.export(tmp_path / out, on_event=ignore, **options)
    assert contents(tmp_path) == before


def test_damaged_weights_are_not_exported(run, tmp_path):
    (run.model_path / "weights_best.h5").write_bytes(b"cut short")
    before = contents(tmp_path)
    for out in ("m.zip", "m"):
        with pytest.raises(nmt.InputError, match="weights_best"):
            run.export(tmp_path / out, on_event=ignore)
    assert contents(tmp_path) == before
