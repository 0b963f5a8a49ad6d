"""The watchdog on scripted time."""

import pytest

from napari_metal_trainer.core.events import Phase, Step
from napari_metal_trainer.core.words import GB
from napari_metal_trainer.supervisor.watchdog import Limits, Reading, Watchdog


class Scene:
    def __init__(self, on_gpu=False, memory_limit=None):
        self.dog = Watchdog(Limits(memory=memory_limit), on_gpu)
        self.time = self.cpu = 0.0
        self.memory, self.free, self.others_busy = GB, 8 * GB, False
        self.failure = None

    def enter(self, phase):
        self.dog.observe(Phase(phase=phase))

    def wait(self, seconds, cores=1.0, tick=0.25):
        """How long it took to raise the alarm, or None."""
        start = self.time
        while self.time - start < seconds and not self.failure:
            self.time += tick
            self.cpu += cores * tick
            reading = Reading(self.time, self.cpu, self.memory, self.free, self.others_busy)
            self.failure = self.dog.check(reading)
        return self.time - start if self.failure else None

    def train(self, steps, pace=0.25, cores=1.0):
        self.enter("step")
        for _ in range(steps):
            self.wait(pace, cores)
            self.dog.observe(Step(step=1, loss=1, fraction=0, seconds=pace, seconds_left=0))
        return self.failure


@pytest.mark.parametrize("on_gpu", [False, True])
@pytest.mark.parametrize("phase", ["tracing", "step", "thresholds", "prediction"])
def test_an_idle_silence_is_a_freeze_within_a_minute(phase, on_gpu):
    scene = Scene(on_gpu)
    scene.train(20)
    scene.enter(phase)
    assert 30 <= scene.wait(3600, cores=0) <= 60
    assert scene.failure.kind == "freeze"


def test_a_first_start_may_idle_while_the_system_scans_its_libraries():
    scene = Scene(False)
    scene.enter("import")
    assert 300 <= scene.wait(3600, cores=0) <= 900


def test_a_gpu_that_spins_is_frozen_too():
    scene = Scene(on_gpu=True)
    scene.train(20)
    assert scene.wait(3600, cores=1) <= 60


def test_a_long_call_that_computes_is_given_minutes_but_not_for_ever():
    scene = Scene()
    scene.enter("thresholds")
    assert 300 < scene.wait(3600) < 900


def test_slow_steps_set_the_pace():
    scene = Scene(on_gpu=True)
    assert scene.train(3, pace=24, cores=0) is None
    assert scene.train(3, pace=100, cores=0) is None
    assert scene.wait(3600, cores=0) is not None


def test_sleep_is_no_freeze():
    scene = Scene(on_gpu=True)
    scene.train(20)
    assert scene.wait(8 * 3600, cores=0, tick=8 * 3600) is None
    assert scene.train(20) is None


@pytest.mark.parametrize("others_busy", [False, True])
def test_a_collapse_in_speed_counts_unless_other_programs_explain_it(others_busy):
    scene = Scene()
    scene.train(20)
    assert scene.train(60, pace=1.5) is None
    scene.others_busy = others_busy
    failure = scene.train(20, pace=5)
    assert failure is None if others_busy else failure.message == "The engine slowed to a crawl"


@pytest.mark.parametrize(("limit", "free"), [(2 * GB, 8 * GB), (None, GB)])
def test_growth_is_caught_before_the_limit(limit, free):
    scene = Scene(memory_limit=limit)
    scene.free = free
    scene.train(20)
    scene.enter("validation")
    while not scene.train(1):
        scene.memory, scene.free = scene.memory + GB // 100, scene.free - GB // 100
    assert scene.failure.kind == "leak" and 1.8 * GB < scene.memory < 2 * GB


def test_steady_memory_near_the_limit_is_fine_and_over_it_is_not():
    scene = Scene(memory_limit=int(1.02 * GB))
    scene.train(2)
    scene.enter("validation")
    assert scene.train(100) is None
    scene.memory = int(1.03 * GB)
    assert scene.train(1).kind == "memory"
