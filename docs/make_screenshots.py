"""Works the real dock as the tutorials do, and saves the manual's screenshots.

xvfb-run -a -s "-screen 0 1400x900x24" .venv/bin/python docs/make_screenshots.py
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import napari
import numpy as np
import tifffile
from PIL import Image, ImageDraw, ImageQt
from qtpy.QtCore import QEventLoop, QPoint, Qt, QTimer
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QAbstractButton, QApplication, QWidget

import napari_metal_trainer as nmt
from napari_metal_trainer.data.simulation.samples import VOXEL_SIZE_UM, simulated_nuclei
from napari_metal_trainer.supervisor.home import HOME_VARIABLE

IMAGES = Path(__file__).with_name("images")
WINDOW = (1280, 800)
MINUTES = 1.0
LEFT = Qt.MouseButton.LeftButton


def wait(condition: Callable[[], object], seconds: float = 150) -> None:
    loop, timer, end = QEventLoop(), QTimer(), time.monotonic() + seconds
    timer.timeout.connect(lambda: (condition() or time.monotonic() > end) and loop.quit())
    timer.start(50)
    loop.exec()
    timer.stop()
    assert seconds < 5 or condition(), "The dock has not got there."


class Tour:
    def __init__(self, folder: Path = IMAGES) -> None:
        self._folder = folder
        self.viewer = napari.Viewer()
        self.viewer.window.resize(*WINDOW)
        self.dock = nmt.launch(self.viewer)
        self.label, self.train = self.dock.tab("Label"), self.dock.tab("Train")
        self.frames: list[Image.Image] = []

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

    def film(self, caption: str) -> None:
        wait(lambda: False, 0.7)
        picture = ImageQt.fromqpixmap(
            QApplication.primaryScreen().grabWindow(self.dock.window().winId())
        )
        frame = picture.convert("RGB").crop((300, 20, *picture.size))
        ImageDraw.Draw(frame).text(
            (24, 16), caption, "white", font_size=30, stroke_width=3, stroke_fill="black"
        )
        self.frames.append(frame.resize((frame.width * 3 // 4, frame.height * 3 // 4)))

    def click_on(self, voxel: Sequence[float], button: Qt.MouseButton = LEFT) -> None:
        """With the mouse, in the voxel's plane."""
        world, camera = self.label.subject.layer.data_to_world(voxel), self.viewer.scene.camera
        self.viewer.dims.set_point(range(len(world) - 2), world[:-2])
        widgets = self.dock.window().findChildren(QWidget)
        canvas = next(widget for widget in widgets if widget.inherits("QOpenGLWidget"))
        y, x = np.subtract(world[-2:], camera.center[-2:]) * camera.zoom
        place = QPoint(round(canvas.width() / 2 + x), round(canvas.height() / 2 + y))
        QTest.mouseClick(canvas, button, pos=place)

    def open_sample(self) -> None:
        self.click("Try it on a sample")
        wait(self.train.form.footer.train.isEnabled)

    def train_and_shoot(self, name: str, minutes: float = MINUTES) -> None:
        self.train.form.draft.change(minutes=minutes)
        self.click("Train")
        wait(lambda: (self.train.page.progress.fraction or 0) > 0.8)
        self.shoot(name)
        wait(lambda: not self.train.task.busy)


def label() -> None:
    tour = Tour()
    tour.click("Try it on a sample")
    wait(lambda: tour.label.subject.work)
    bench = tour.label.bench
    tour.film("Open a stack")
    tour.click("Find nuclei")
    wait(lambda: bench.canvas.sheet.open_box)
    tour.click("Next")
    sheet, middle = bench.canvas.sheet, bench.tools.nucleus.centre.round()
    bench.canvas.look_at(sheet.open_box, 1.3)
    tour.click_on(middle)
    tour.shoot("label")
    tour.film("Find nuclei, and check one box")
    tour.click_on(middle, Qt.MouseButton.RightButton)
    tour.film("A right click deletes")
    tour.click_on(middle)
    tour.film("A click outlines a nucleus in 3D")
    tour.click("This box is done")
    tour.film("The box is done")
    tour.click("Train")
    wait(lambda: tour.dock.last_run and bench.finder.proposer)
    tour.viewer.reset_view()
    tour.film("A minute later: your own model")
    first, *others = tour.frames
    first.save(IMAGES / "labelling.gif", save_all=True, append_images=others, duration=2000, loop=0)
    tour.viewer.close()


def measure(folder: Path) -> None:
    frames = [simulated_nuclei(seed, (16, 128, 128)) for seed in range(3)]
    film = np.array(
        [[image, image // 3 * (labels % 3).astype("u2") + 100] for image, labels in frames]
    )
    sizes = dict(
        zip(("PhysicalSizeZ", "PhysicalSizeY", "PhysicalSizeX"), VOXEL_SIZE_UM, strict=True)
    )
    metadata = {"axes": "TCZYX", "Channel": {"Name": ["DAPI", "GFP"]}, **sizes}
    tifffile.imwrite(folder / "film.ome.tif", film, metadata=metadata)
    tour = Tour()
    tour.viewer.open(folder / "film.ome.tif", plugin="napari-metal-trainer")
    apply = tour.dock.show_tab("Apply")
    wait(lambda: apply.form.outlook.stack)
    apply.form.models.choose(Path("starter"))
    wait(lambda: not apply.form.task.busy)
    apply.form.channel.native.setCurrentText("DAPI")
    tour.click("Apply")
    tour.click("Measure")
    measures = apply.results.measures
    wait(lambda: measures.table is not None)
    measures.plot.up.native.setCurrentText("mean_GFP")
    measures.colour.native.setCurrentText("mean_GFP")
    measures.view.picked.emit(4)
    tour.shoot("measure")
    tour.viewer.close()


def segment() -> None:
    tour = Tour()
    tour.dock.show_tab("Train")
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
    tour.dock.show_tab("Train")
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
        tours = {
            "measure": partial(measure, Path(home)),
            "label": label,
            "segment": segment,
            "denoise": denoise,
        }
        for name in sys.argv[1:] or tours:
            tours[name]()
