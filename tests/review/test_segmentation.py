import json
import shutil

import numpy as np
import pytest
from run_copies import change_record, contents, copy_of, held_out_block

import napari_metal_trainer as nmt
from napari_metal_trainer.api.history import remember_run
from napari_metal_trainer.cli import main
from napari_metal_trainer.core.arrays.matching import Overlaps
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.data.simulation.samples import simulated_nuclei
from napari_metal_trainer.methods.stardist.review import IOUS
from napari_metal_trainer.supervisor.journal import holding

EARLIER = "2020-01-01T10:00:00+00:00"


def edit_held_out(run, kind, change):
    path = run.path / "data" / getattr(held_out_block(run), kind)
    np.save(path, change(np.load(path)))


def test_the_review_agrees_with_the_engine(run):
    review, scores = run.review(), run.scores
    assert vars(review.tally()) == {k: getattr(scores, k) for k in ("found", "missed", "false")}
    f1 = list(review.f1_by_iou().values())
    assert f1[0] == scores.f1 and f1 == sorted(f1, reverse=True) and f1[-1] < f1[0]
    assert "also chose" in str(review)


def test_mistakes_point_at_the_objects(run, nuclei):
    missed = [m for m in run.review().mistakes(0.99) if m.kind == "missed"]
    ids = {nuclei[1][mistake.position] for mistake in missed}
    assert 0 not in ids and len(ids) == run.scores.found + run.scores.missed

    edit_held_out(run, "labels", lambda labels: np.where(labels > 3, 0, labels))
    review = run.review()
    false = [m for m in review.mistakes() if m.kind == "false"]
    assert len(false) == review.tally().false > 10
    assert np.mean([nuclei[1][mistake.position] > 0 for mistake in false]) > 0.8
    assert "With only 3 held-out nuclei" in review.warnings[0]


def test_a_saved_threshold_reaches_the_model_the_record_and_the_report(run, capsys):
    before = run.scores
    assert main(["review", str(run.path), "--threshold", "0.9", "--json"]) == 0
    printed, scores = json.loads(capsys.readouterr().out), run.scores
    assert json.loads((run.model_path / "thresholds.json").read_text()) == {"prob": 0.9, "nms": 0.3}
    assert printed["found"] == scores.found < before.found
    assert len(printed["mistakes"]) == scores.missed + scores.false
    report = (run.path / "report.html").read_text(encoding="utf-8")
    assert scores.sentence in report and scores.sentence in run.record.message
    assert "(0.9) was set by hand" in report
    run.review(threshold=before.thresholds.prob)
    assert run.scores == before


@pytest.mark.parametrize("threshold", [0.01, 1, 50, float("nan")])
def test_a_threshold_that_was_not_judged_changes_nothing(run, threshold):
    before = contents(run.path)
    with pytest.raises(nmt.InputError, match="must be between"):
        run.review(threshold=threshold)
    assert contents(run.path) == before


def test_no_threshold_is_saved_while_the_run_trains(run):
    with holding(RunFolder(run.path)), pytest.raises(nmt.InputError, match="Another process"):
        run.review(threshold=0.9)
    assert run.scores.suggested_prob is None


def test_the_previous_run_is_the_parent_or_else_the_last_on_the_same_data(run, denoiser, tmp_path):
    older = copy_of(run, tmp_path / "older", created="2019-01-01T10:00:00+00:00")
    last = copy_of(run, tmp_path / "last", created=EARLIER)
    later = copy_of(run, tmp_path / "later", created="2999-01-01T10:00:00+00:00")
    assert run.review().previous is None
    for each in (run, older, last, later, denoiser):
        remember_run(each.path)
    previous = run.review().to_dict()["previous"]
    assert previous["run"] == str(last.path.resolve()) and previous["same_held_out_data"]
    assert previous["f1_by_iou"]["0.5"] == run.scores.f1
    change_record(run, settings=run.record.settings.replace(start_from=older.model_path))
    assert run.review().previous.folder.path == older.path


@pytest.mark.parametrize(
    ("kind", "change", "warning"),
    [
        ("labels", lambda labels: np.where(labels > 0, labels.max() + 1 - labels, labels), None),
        ("labels", lambda labels: np.where(labels == 2, 1, labels), "labels have changed"),
        ("labels", lambda labels: np.where(labels == 2, 0, labels), "labels have changed"),
        ("image", lambda image: image[::-1], "held out other data"),
    ],
)
def test_it_says_when_the_held_out_data_differ(run, tmp_path, kind, change, warning):
    remember_run((earlier := copy_of(run, tmp_path / "earlier", created=EARLIER)).path)
    edit_held_out(earlier, kind, change)
    warnings = run.review().previous.warnings
    assert warning in warnings[0] if warning else not warnings


@pytest.mark.parametrize("part", ["data", "review", "model"])
def test_a_run_that_lacks_a_part_is_explained(run, part, capsys):
    shutil.rmtree(run.path / part)
    assert main(["review", str(run.path)]) == 2
    assert str(run.path) in capsys.readouterr().err


def test_reviews_f1_is_that_of_predict_on_the_same_stack(stardist_run, tmp_path):
    images, labels = zip(*(simulated_nuclei(seed, (24, 96, 96)) for seed in (1, 2)), strict=True)
    settings = nmt.StarDistSettings(steps=20, start_from=stardist_run.model_path)
    run = nmt.train(settings, list(images), list(labels), out=tmp_path, on_event=ignore)
    held = held_out_block(run).sample
    overlaps = Overlaps(labels[held], run.predict(images[held], on_event=ignore))
    assert run.review().f1_by_iou() == {iou: overlaps.match(iou).tally.f1 for iou in IOUS}
    assert run.scores.f1 == overlaps.match().tally.f1 > 0.5
