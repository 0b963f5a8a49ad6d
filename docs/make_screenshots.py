"""Works the real dock as the tutorials do, and saves the manual's screenshots.

xvfb-run -a -s "-screen 0 1400x900x24" .venv/bin/python docs/make_screenshots.py
"""

import os
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import napari
from qtpy.QtCore import QEventLoop, QTimer
from qtpy.QtWidgets import QAbstractButton, QApplication

import napari_metal_trainer as nmt
from napari_metal_trainer.supervisor.home import HOME_VARIABLE

IMAGES = Path(__file__).with_name("images")
WINDOW = (1280, 800)
MINUTES = 1.0


def wait(condition: Callable[[], object], seconds: float = 600) -> None:
    loop, timer, end = QEventLoop(), QTimer(), time.monotonic() + seconds
    timer.timeout.connect(lambda: (condition() or time.monotonic() > end) and loop.quit())
    timer.start(50)
    loop.exec()
    timer.stop()


class Tour:
    def __init__(self, folder: Path = IMAGES) -> None:
        self._folder = folder
        self.viewer = napari.Viewer()
        self.viewer.window.resize(*WINDOW)
        self.dock = nmt.launch(self.viewer)
        self.train = self.dock.tab("Train")

    def click(self, text: str) -> None:
        def ready() -> list[QAbstractButton]:
            buttons = self.dock.findChildren(QAbstractButton)
            usable = (each for each in buttons if each.isVisible() and each.isEnabled())
            return [each for each in usable if each.text().split(" (")[0] == text]

        wait(ready)
        ready()[0].click()

    def shoot(self, name: str) -> None:
        wait(lambda: False, 1)
        self._folder.mkdir(exist_ok=True)
        window = self.dock.window().winId()
        QApplication.primaryScreen().grabWindow(window).save(str(self._folder / f"{name}.png"))

    def open_sample(self) -> None:
        self.click("Try it on a sample")
        wait(self.train.form.footer.train.isEnabled)

    def train_and_shoot(self, name: str, minutes: float = MINUTES) -> None:
        self.train.form.draft.change(minutes=minutes)
        self.click("Train")
        wait(lambda: (self.train.page.progress.fraction or 0) > 0.8)
        self.shoot(name)
        wait(lambda: not self.train.task.busy)


def segment() -> None:
    tour = Tour()
    tour.open_sample()
    tour.shoot("train-form")
    tour.train_and_shoot("training")
    tour.click("Review")
    review = tour.dock.tab("Review")
    wait(lambda: review.opened)
    tour.click("Next missed" if review.segmentation.missed.isEnabled() else "Overview")
    tour.shoot("review")
    tour.click("Apply")
    apply = tour.dock.tab("Apply")
    tour.click("Apply")
    wait(lambda: not apply.task.busy)
    tour.viewer.reset_view()
    tour.shoot("apply")
    tour.viewer.close()


def denoise() -> None:
    tour = Tour()
    tour.click("Denoise")
    tour.open_sample()
    tour.train_and_shoot("denoising")
    tour.click("Review")
    tour.click("Residual")
    tour.shoot("review-denoising")
    tour.viewer.close()


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        os.environ[HOME_VARIABLE] = home
        segment()
        denoise()
