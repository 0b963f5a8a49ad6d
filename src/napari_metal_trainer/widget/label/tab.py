"""The Label tab: choose an image, and work on it."""

from functools import partial
from typing import TYPE_CHECKING, Any

from qtpy.QtWidgets import QWidget

from napari_metal_trainer.api.run import Run
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.data.io.layer_sources import source_from_layer
from napari_metal_trainer.widget.label.subject import Subject
from napari_metal_trainer.widget.state import DockState
from napari_metal_trainer.widget.ui.controls import Message, button, column
from napari_metal_trainer.widget.ui.engine import EngineCard
from napari_metal_trainer.widget.ui.forms import Card, Cards, link
from napari_metal_trainer.widget.ui.tasks import Task
from napari_metal_trainer.widget.viewer.layer_events import LayerWatcher
from napari_metal_trainer.widget.viewer.selection import likely_labels

if TYPE_CHECKING:
    from napari_metal_trainer.widget.label.workbench import Workbench

_OPEN = (
    "Open an image, or drag it into napari. A ready model outlines its nuclei, you correct a few "
    "with clicks, and a minute's training makes the model your own."
)


class LabelTab(QWidget):
    def __init__(self, state: DockState) -> None:
        super().__init__()
        self._state, self._viewer = state, state.viewer
        self._bench: Workbench | None = None
        self.find_at_once = False
        self.engine, self.notices, self.subject = EngineCard(), Cards(), Subject(state.viewer)
        self.task = Task(self, "Reading the labels")
        self._sampling = Task(self, "Making the sample")
        self.guide = Message(_OPEN, "info")
        self.sample = button(
            "Try it on a sample", "Open a simulated stack.", self.open_sample, primary=True
        )
        self._layout = column(self, self.engine, self.notices, self.subject, margin=6)
        self._start = QWidget()
        column(self._start, self.guide, self.sample).insertStretch(0)
        self._layout.addWidget(self._start, 1)
        self._watcher = LayerWatcher(state.viewer, self)
        self._watcher.listed.connect(self._follow_layers)
        self.subject.leaving.connect(self._leave)
        self.subject.changed.connect(self._follow_subject)
        self.engine.changed.connect(self._find_if_wanted)
        self.task.succeeded.connect(self._take_over)
        self._sampling.succeeded.connect(self._add_sample)
        for failed in (self.subject.failed, self.task.failed, self._sampling.failed):
            failed.connect(self.notices.complain)
        state.closed.connect(self._watcher.close)
        state.closed.connect(self._leave)

    @property
    def bench(self) -> "Workbench":
        """Made when it is first needed, since its imports are slow."""
        if self._bench is None:
            from napari_metal_trainer.widget.label.workbench import Workbench

            self._bench = Workbench(self._state)
            self._layout.addWidget(self._bench, 1)
        return self._bench

    def open_sample(self) -> None:
        from napari_metal_trainer.widget.viewer import samples  # slow to import

        self._sampling.call(samples.nuclei)

    def take_up(self, what: Any) -> None:
        """An image layer, or the labelling behind a run."""
        from napari_metal_trainer.api.label import work_behind

        if not isinstance(what, Run):
            return self.subject.choose(what) if what not in (None, self.subject.layer) else None
        try:
            saved = work_behind(what)
        except InputError as error:
            return self.notices.complain(str(error))
        assert saved is not None
        if (work := self.subject.work) and work.run == saved.run:
            return
        if saved.image is None or not saved.image.exists():
            return self.notices.add(Card("Open that run's image again, and its labels come back."))
        self.subject.open_path(saved.image, (saved.reading.scenes or [0])[0])

    def showEvent(self, event: Any) -> None:
        self.subject.follow_layers()
        if self.engine.missing:
            self.engine.look()
        if self._bench and self._bench.work:
            self._bench.draw()

    def hideEvent(self, event: Any) -> None:
        if self._bench is not None:  # napari may be closing
            self._bench.saver.flush()

    def _follow_layers(self) -> None:
        if self.isVisible() or self.subject.work:
            self.subject.follow_layers()

    def _add_sample(self, layers: list[Any]) -> None:
        data, keywords, _ = layers[0]
        self.subject.choose(self._viewer.add_image(data, **keywords))

    def _leave(self) -> None:
        self.task.abandon()
        self.notices.clear()
        if self._bench is not None:
            self._bench.leave()

    def _follow_subject(self) -> None:
        work, image = self.subject.work, self.subject.layer
        self._start.setVisible(image is None)
        if work is None:
            return
        self.bench.take_up(work, image, self.subject.files)
        if not work.is_begun and (labels := likely_labels(self._viewer, image)) is not None:
            use = link(
                "Use them", "Copy them. The layer stays as it is.", partial(self._read, labels)
            )
            no = link("Dismiss", "Begin without them.", self.notices.clear)
            self.notices.add(
                Card(f"The layer “{labels.name}” has labels already.", "info", use, no)
            )
        self._find_if_wanted()

    def _find_if_wanted(self) -> None:
        if self.find_at_once and self.subject.work and self.engine.is_ready:
            self.find_at_once = False
            self.bench.find_nuclei()

    def _read(self, layer: Any) -> None:
        from napari_metal_trainer.api.label import nuclei_of

        assert self.subject.work is not None
        self.notices.clear()
        self.task.call(partial(nuclei_of, self.subject.work, source_from_layer(layer)))
        layer.visible = False

    def _take_over(self, found: dict[int, Any]) -> None:
        assert self.subject.work is not None
        self.subject.work.take_over(found)
        self.bench.canvas.show()
        self.bench.edited()
