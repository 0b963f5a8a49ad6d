"""What the Train tab shows during a run: the curves, the device, the messages and Stop."""

import time
from typing import TYPE_CHECKING, Any

from napari.utils.notifications import show_warning
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QWidget

from napari_metal_trainer.core import events
from napari_metal_trainer.core.words import duration_text
from napari_metal_trainer.results.curves import Curves
from napari_metal_trainer.widget.train.jobs import Picture
from napari_metal_trainer.widget.train.run.device_load import Load
from napari_metal_trainer.widget.train.run.ending import Ending
from napari_metal_trainer.widget.train.run.preview import PreviewLayers
from napari_metal_trainer.widget.ui.controls import Message, ProgressRow, column, row
from napari_metal_trainer.widget.ui.forms import Card, Cards, link
from napari_metal_trainer.widget.ui.style import colours
from napari_metal_trainer.widget.ui.tasks import Task

if TYPE_CHECKING:
    from napari_metal_trainer.widget.train.run.plot import LossPlot

REDRAW_MS = 500
MESSAGES_SHOWN = 3
_GETTING_READY = "Getting ready. The loss curve and a preview will appear soon."


class _TrainingProgress(ProgressRow):
    """Once there are steps, the bar is the share of the whole run."""

    fraction: float | None = None

    def follow(self, event: Any) -> None:
        if isinstance(event, events.Step):
            self.fraction = event.fraction
            self.show_progress(f"{duration_text(event.seconds_left)} left", event.fraction)
        elif self.fraction is None:
            super().follow(event)
        elif isinstance(event, events.Phase) and event.phase not in ("step", "validation"):
            self.show_progress(f"{events.PHASE_TEXT[event.phase]}…", self.fraction)


class RunPage(QWidget):
    def __init__(self, viewer: Any, task: Task) -> None:
        super().__init__()
        self._viewer = viewer
        self.curves, self.load = Curves(), Load()
        self.preview = PreviewLayers(viewer)
        self.plot: LossPlot | None = None
        self.offered_minutes: float | None = None
        self.accepted_minutes: float | None = None
        self.heading = Message()
        self.heading.setProperty("heading", True)
        self.device, self.advice = Message(level="hint"), Message(level="warning")
        self.about_preview = Message(level="hint")
        self.look = link("Show", "Go to the preview in the viewer.", self.preview.look)
        self._preview_row = row(self.about_preview, self.look, stretch=self.about_preview)
        self.messages = Cards()
        self.progress = _TrainingProgress(
            task, "Stop and keep the best model", "End the training now. You can resume it later."
        )
        self.outcome = Ending()
        self._layout = column(
            self, self.heading, self.device, self._preview_row, self.advice, self.messages
        )
        self._layout.addStretch()
        self._layout.addWidget(self.progress)
        self._layout.addWidget(self.outcome)
        self._redraw = QTimer(self, singleShot=True, interval=REDRAW_MS)
        self._redraw.timeout.connect(self.draw)
        task.reported.connect(self._follow)
        viewer.events.theme.connect(self._follow_theme)

    def begin(self, heading: str) -> None:
        self.curves, self.load = Curves(), Load()
        self.progress.fraction = self.offered_minutes = self.accepted_minutes = None
        self.heading.say(heading)
        self.messages.clear()
        self.outcome.hide()
        self._preview_row.setVisible(self.preview.picture is not None)
        self.draw()

    def end(self) -> None:
        self.draw()
        self._redraw.stop()
        self.advice.say("")
        self.device.say(self.load.device_text)

    def add_plot(self) -> None:
        if self.plot is None:
            from napari_metal_trainer.widget.train.run.plot import LossPlot

            self.plot = LossPlot()
            self._layout.insertWidget(2, self.plot, 100)
            self._follow_theme()

    def draw(self) -> None:
        if self.plot is not None:
            self.plot.draw(self.curves)
        self.device.say(self.load.text or _GETTING_READY)
        self.advice.say(self.load.advice)

    def _follow_theme(self) -> None:
        if self.plot is not None:
            self.plot.set_colours(colours(self._viewer.theme))
            self.plot.draw(self.curves)

    def _follow(self, event: Any) -> None:
        self.curves.add(event)
        self.load.add(event, time.monotonic())
        if isinstance(event, Curves):
            self.curves = event
        elif isinstance(event, Picture):
            self._show_picture(event)
        elif isinstance(event, events.Fallback):
            self.messages.add(Card(event.message, "warning"), MESSAGES_SHOWN)
            show_warning(event.message)
        elif isinstance(event, events.Notice):
            self._show_notice(event)
        if not self._redraw.isActive():
            self._redraw.start()

    def _show_picture(self, picture: Picture) -> None:
        self.preview.update(picture)
        self.about_preview.say(
            f"The preview layer shows the model of step {picture.step:,} on data that it has "
            "not learnt from."
        )
        self._preview_row.show()

    def _show_notice(self, notice: events.Notice) -> None:
        actions = []
        if minutes := notice.offer_minutes:
            self.offered_minutes = minutes
            tooltip = "Go on training for this long once the time is up."
            actions.append(more := link(f"Add {duration_text(60 * minutes)}", tooltip))
            more.clicked.connect(lambda: self._accept_offer(more))
        self.messages.add(Card(notice.message, "info", *actions), MESSAGES_SHOWN)

    def _accept_offer(self, offer: Any) -> None:
        self.accepted_minutes = self.offered_minutes
        offer.setText("Added")
        offer.setEnabled(False)
        if self.outcome.isVisibleTo(self):  # the run has ended already
            self.outcome.more.click()
