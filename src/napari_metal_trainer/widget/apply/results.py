"""The page with the numbers: of any Labels layer, or of a results folder, image by image."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

from napari_metal_trainer.api.measure import ResultRecord, oddities, read_records, save_correction
from napari_metal_trainer.apply.outputs.summary import PAGE_FILE
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.data.io.file_layers import LayerData, file_layers
from napari_metal_trainer.data.io.layer_sources import source_from_layer
from napari_metal_trainer.widget.apply.measures import Measures
from napari_metal_trainer.widget.ui.controls import Message, ask_for_path, button, column, row
from napari_metal_trainer.widget.ui.forms import Option, Rows, Selector, link, reveal
from napari_metal_trainer.widget.ui.tasks import Task
from napari_metal_trainer.widget.viewer.selection import (
    OWN_NUCLEI,
    channels_of,
    is_open,
    offered,
    remember_voxel_size,
    title_of,
)

MOST_VOXELS = 2**29


class ResultsPage(QWidget):
    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self._viewer = viewer
        self._out: Path | None = None
        self._places: list[tuple[ResultRecord, int]] = []
        self._layers: list[Any] = []
        self._place, self._unsaved = 0, False
        self.task = Task(self, "Reading a result")
        self.saving = Task(self, "Saving the correction")
        self.measures, self.note = Measures(viewer), Message()
        self.images = Selector("The image whose intensities are measured.", self._measure_chosen)
        self.labels = Selector("Predicted, corrected, or another program's.", self._measure_chosen)
        self.results = Selector("The odd ones are marked with !.", self._go_to)
        self.next = button("Next", "The next image.", lambda: self._go_to(self._place + 1))
        self.keep = button("Save correction", "The tables follow.", self._save, primary=True)
        self.discard = button(
            "Discard", "Go back to the saved result.", lambda: self._go_to(self._place)
        )
        self.back = link("Back", "To the model and the images.")
        self._page = link("Summary page", "All the results, in your browser.", self._open_page)
        rows, gap = Rows(), QWidget()
        self._layer_rows = rows.add("Image", self.images.native) + rows.add(
            "Labels", self.labels.native
        )
        self._result_row = rows.add("Result", self.results.native, self.next)
        self._correction = row(self.keep, self.discard)
        folder = link("Open results…", "Step through a folder of results.", self._browse)
        links = row(self.back, gap, self._page, folder, stretch=gap)
        links.setStyleSheet("QPushButton { margin-right: 6px; }")
        column(self, links, rows, self.note, self._correction, self.measures).addStretch()
        self.task.succeeded.connect(self._show_result)
        self.saving.succeeded.connect(self._show_saved)
        self.measures.edited.connect(lambda: self._draw(unsaved=self._out is not None))
        self.measures.watcher.listed.connect(self._follow_layers)
        for task in (self.task, self.saving):
            task.failed.connect(partial(self.note.say, level="error"))

    def show_layers(
        self, images: tuple[Any, ...] = (), labels: Any = None, axes: str | None = None
    ) -> None:
        """A correction that is not saved stays on the page instead."""
        if not self._unsaved:
            self._out, self._axes = None, axes
            self._offer_layers(images, labels)
            self._measure_chosen()

    def show_folder(self, out: Path) -> None:
        if self._unsaved:
            return
        self._out = out
        self._list_results()
        if self._places:
            return self._go_to(0)
        self.show_layers()
        self.note.say(f"{out} holds no segmented images.", "error")

    def _list_results(self) -> None:
        assert self._out is not None
        records = read_records(self._out)
        self._odd = oddities(records) if records else {}
        self._places = [(r, n) for r in records for n in range(len(r.reading.scenes or [0]))]

    def _offer_layers(self, images: tuple[Any, ...], labels: Any) -> None:
        groups = dict.fromkeys(channels_of(self._viewer, x) for x in offered(self._viewer, Image))
        whole = [images] if images and all(is_open(self._viewer, x) for x in images) else []
        options: list[Option] = [
            (title_of(group[0]), group) for group in dict.fromkeys([*whole, *groups])
        ]
        self.images.offer(options or [("No image is open", None)], images)
        own = [x for x in self._viewer.layers if isinstance(x, Labels) and OWN_NUCLEI in x.metadata]
        masks = [(layer.name, layer) for layer in reversed(offered(self._viewer, Labels) + own)]
        self.labels.offer(masks or [("No labels are open", None)], labels)

    def _follow_layers(self) -> None:
        if self._out is None and self.isVisible():
            before = self.images.value, self.labels.value
            self._offer_layers(before[0] or (), before[1])
            if before != (self.images.value, self.labels.value):
                self._measure_chosen()

    def _measure_chosen(self, picked: object = None) -> None:
        self._axes = None if isinstance(picked, tuple) else self._axes
        self.measures.let_go()
        self.note.say("")
        if self.images.value and self.labels.value is not None:
            self.measures.follow(self.images.value, self.labels.value, self._axes)
        self._draw(unsaved=False)

    def _go_to(self, place: int) -> None:
        assert self._out is not None
        self._place = place
        self.measures.let_go()
        self.task.call(partial(_read_result, self._out, *self._places[place]))
        self._draw(unsaved=False)

    def _show_result(self, layers: list[LayerData]) -> None:
        record, earlier = self._places[self._place][0], self._layers
        self._layers = [getattr(self._viewer, f"add_{k}")(data, **how) for data, how, k in layers]
        for layer in (layer for layer in earlier if is_open(self._viewer, layer)):
            self._viewer.layers.remove(layer)
        self._viewer.reset_view()
        remember_voxel_size(self._layers[:-1], record.reading.voxel_size_um)
        self.measures.follow(tuple(self._layers[:-1]), self._layers[-1])
        self.note.say(" ".join(self._odd[record.name]), "warning")

    def _save(self) -> None:
        assert self._out is not None
        labels = source_from_layer(self._layers[-1])
        labels = replace(labels, data=np.array(labels.data), to_world=None)
        self.saving.call(partial(save_correction, self._out, *self._places[self._place], labels))

    def _show_saved(self) -> None:
        self._list_results()
        self._draw(unsaved=False)
        self.note.say("Saved. The tables and the summary page are up to date.", "success")

    def _draw(self, unsaved: bool) -> None:
        self._unsaved, in_folder = unsaved, self._out is not None
        reveal(self._layer_rows, not in_folder)
        reveal([*self._result_row, self._page], in_folder)
        self._correction.setVisible(unsaved)
        if in_folder:
            titles = (self._title(*place) for place in self._places)
            self.results.offer([(title, n) for n, title in enumerate(titles)], self._place)
            self.results.native.setEnabled(not unsaved)
            self.next.setEnabled(not unsaved and self._place + 1 < len(self._places))

    def _title(self, record: ResultRecord, number: int) -> str:
        scenes = record.reading.scenes
        scene = f", scene {scenes[number]}" if scenes else ""
        return f"{'! ' if self._odd[record.name] else ''}{record.name}{scene}"

    def _open_page(self) -> None:
        assert self._out is not None
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._out / PAGE_FILE)))

    def _browse(self) -> None:
        if path := ask_for_path(self, "Choose a folder of results", "folder", self._out):
            self.show_folder(path.absolute())


def _read_result(out: Path, record: ResultRecord, number: int) -> list[LayerData]:
    scene = record.reading.scenes[number] if record.reading.scenes else 0
    images = file_layers(record.image, scene, record.reading, certain=True)
    ((data, own, _),) = file_layers(out / record.result, number)
    if data.size > MOST_VOXELS:
        raise InputError(f"{record.name} is too large to correct here. Open its result as a file.")
    image, place, _ = images[0]
    keywords = {key: place[key] for key in ("scale", "units", "axis_labels") if key in place}
    labels = np.asarray(data, np.int32)
    if len(axes := keywords.get("axis_labels", ())) == labels.ndim:
        labels = labels.transpose([own["axis_labels"].index(axis) for axis in axes])
    labels = labels.reshape(image.shape)  # positions and time points were saved as one axis
    return [*images, (labels, {"name": f"{record.name} segmented", **keywords}, "labels")]
