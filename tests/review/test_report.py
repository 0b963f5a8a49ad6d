from html.parser import HTMLParser

from run_copies import change_record

from napari_metal_trainer.api.finished import review as reviewing
from napari_metal_trainer.core import events
from napari_metal_trainer.core.failures import Failure
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.results.curves import MOST_POINTS, read_curves


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_training_leaves_a_self_contained_report(stardist_run, n2v_run):
    for run, doi, other in (
        (stardist_run, "WACV45572", "Krull"),
        (n2v_run, "1811.10980", "Schmidt"),
    ):
        page = Page(run.path / "report.html")
        sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
        assert len(sources) >= 3 and all(s.startswith("data:image/png") for s in sources)
        assert not {"script", "link"} & {tag for tag, _ in page.tags}
        assert doi in page.text and other not in page.text
        assert "200 steps" in page.text and "tensorflow 2." in page.text


def test_names_stay_text(run):
    name, dataset = '<script>alert("µ")</script> & {{ 7 * 7 }}', RunFolder(run.path).read_dataset()
    samples = [sample.replace(name=name) for sample in dataset.samples]
    dataset.replace(samples=samples).save(run.path / "data" / "dataset.json")
    page = Page(run.report())
    assert name in page.text and "script" not in {tag for tag, _ in page.tags}


def test_the_methods_tell_what_really_ran(run):
    (cpu,) = run.record.attempts
    failure = Failure(kind="freeze", message="The GPU froze at step 120.")
    gpu = cpu.replace(device="gpu", device_name="Test GPU", failure=failure)
    change_record(run, attempts=(gpu, cpu.replace(first_step=100)), status="stopped", fraction=0.4)
    text = Page(run.report()).text
    assert "on the Test GPU, then CPU" in text and failure.message in text
    assert "ended early, at 40%" in text
    change_record(run, attempts=(gpu, cpu))  # none of the GPU's steps were kept
    assert "on the CPU," in Page(run.report()).text


def test_curves_drop_lost_steps_and_read_a_bounded_number(run):
    def steps(numbers, loss):
        return [
            events.Step(step=n, loss=loss, fraction=0, seconds=0, seconds_left=0) for n in numbers
        ]

    log = [
        *steps(range(1, 9000), 2.0),
        events.Fallback(step=8999, kind="freeze", message=""),
        events.Started(attempt=run.record.plan.first_attempt, step=5000),
        *steps(range(5001, 10000), 1.0),
    ]
    folder = RunFolder(run.path)
    folder.events_file.write_text("\n".join(event.model_dump_json() for event in log)[:-9])
    curves = read_curves(folder, 10000)
    assert 1000 < len(curves.training) <= MOST_POINTS and [f.step for f in curves.fallbacks] == [
        8999
    ]
    assert all(loss == (2.0 if step <= 5000 else 1.0) for step, loss in curves.training)


def test_a_report_that_cannot_be_written_loses_nothing_and_leaves_no_stale_one(run):
    (run.path / "review" / "results.json").write_text("")
    reviewing.report_at_end(RunFolder(run.path))
    assert run.status == "finished" and not (run.path / "report.html").exists()
    assert "report.html was not written" in (run.path / "engine.log").read_text(encoding="utf-8")
