"""A failing GPU, and a worker that is killed."""

import threading

import faulty_engine
import numpy as np
import psutil
import pytest
import tifffile

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.supervisor.home import home


def test_a_result_that_came_after_a_printed_gpu_error_is_not_used(n2v_run, noisy, metal):
    metal("printed")
    events, corner = [], noisy[:8, :16, :16]
    result = n2v_run.predict(corner, on_event=events.append)
    assert {event.kind for event in events if event.event == "fallback"} == {"device"}
    assert result.mean() == pytest.approx(corner.mean(), rel=0.1)


def test_one_jobs_error_does_not_restart_another(n2v_run, noisy):
    def listen(event):
        events.append(event.event)
        with (home() / "engine.log").open("a") as log:
            log.write(faulty_engine.COMMAND_BUFFER)

    events = []
    n2v_run.predict(noisy[:8, :16, :16], on_event=listen)
    assert events.count("started") == 1 and "--- predict" in (home() / "engine.log").read_text()


def test_a_failing_gpu_gives_way_to_smaller_tiles_and_then_the_cpu(n2v_run, noisy, library, metal):
    metal("tiles")
    events = []
    result = n2v_run.predict(np.stack([noisy, noisy]), axes="TZYX", on_event=events.append)
    first, smaller, last = (event.attempt for event in events if event.event == "started")
    assert (first.device.kind, first.layout) == ("metal", "folded")
    assert smaller.device.is_gpu
    assert np.prod(smaller.patch) < np.prod(first.patch)
    assert (last.device.kind, last.layout) == ("cpu", "folded")
    assert [e.kind for e in events if e.event == "fallback"] == ["memory", "wrong_numbers"]
    (placement,) = [event for event in events if event.event == "placement"]
    assert placement.on_gpu == placement.convolutions > 0
    np.testing.assert_allclose(result, [np.load(library / "n2v_run.npy")] * 2, atol=0.01)


def test_a_cluster_finishes_although_a_worker_is_killed(n2v_run, noisy, library, tmp_path):
    distributed = pytest.importorskip("distributed")
    images, out = tmp_path / "images", tmp_path / "out"
    images.mkdir()
    for name in "ab":
        tifffile.imwrite(images / f"{name}.tif", noisy)
    (images / "bad.tif").write_bytes(b"not an image")
    killed, over = [], threading.Event()

    def kill_a_busy_worker(pids):
        while not killed and not over.wait(0.02):
            busy = [worker for worker in map(psutil.Process, pids) if worker.children()]
            if busy and list(out.glob(".*/*/0_task.json")):
                busy[0].kill()
                killed.append(busy[0])

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster:
        pids = [nanny.pid for nanny in cluster.workers.values()]
        killer = threading.Thread(target=kill_a_busy_worker, args=[pids])
        killer.start()
        try:
            options = {"scheduler": cluster.scheduler_address, "device": "cpu", "threads": 1}
            applied = nmt.predict(n2v_run, images, out=out, on_event=ignore, **options)
        finally:
            over.set()
            killer.join()
        again = nmt.predict(n2v_run, images, out=out, on_event=ignore, **options)
    assert killed
    assert (
        applied.written == again.skipped == sorted(out.iterdir()) == [out / "a.tif", out / "b.tif"]
    )
    assert list(applied.failed) == [images / "bad.tif"]
    for path in applied.written:
        np.testing.assert_allclose(
            tifffile.imread(path), np.load(library / "n2v_run.npy"), atol=0.01
        )
