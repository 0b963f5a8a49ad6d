"""The engine's set-up, what the machine has to train with, and the doctor."""

import threading
from functools import partial
from typing import Any

from qtpy.QtCore import QObject, QTimer, Signal
from qtpy.QtGui import QFontDatabase
from qtpy.QtWidgets import QApplication, QPlainTextEdit, QWidget

from napari_metal_trainer.api.machine import (
    download_size_text,
    engine_ready,
    measure_hardware,
    probe,
    pytorch_offer,
    set_up_engine,
)
from napari_metal_trainer.core.events import Listener
from napari_metal_trainer.core.hardware import Hardware
from napari_metal_trainer.widget.ui.controls import Message, ProgressRow, button, tip
from napari_metal_trainer.widget.ui.forms import Card, Dialog, link
from napari_metal_trainer.widget.ui.preferences import preferences
from napari_metal_trainer.widget.ui.tasks import Task

REMEASURE_MS = 10_000
FIRST_LOOK_MS = 300


class Machine(QObject):
    """Devices and free memory: what is expected at first, then what the engine finds."""

    changed = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.hardware: Hardware | None = None
        self.problem = ""
        self._widget = parent
        self._measuring = Task(self, "Measuring the free memory")
        self._measuring.succeeded.connect(self._set)
        self._measuring.failed.connect(self._fail)
        self._probing = Task(self, "Looking for GPUs")
        self._probing.succeeded.connect(self.measure)
        self._probing.failed.connect(self._fail)
        self._timer = QTimer(self, interval=REMEASURE_MS)
        self._timer.timeout.connect(self._measure_if_shown)
        self._timer.start()
        self.measure()

    def measure(self) -> None:
        self._measuring.call(lambda: measure_hardware(out=preferences().runs_folder))

    def look_for_gpus(self) -> None:
        self.problem = ""
        self._probing.start(lambda on_event, stop: probe(stop=stop))

    def _measure_if_shown(self) -> None:
        if self._widget.isVisible():  # the user may have closed other programs to make room
            self.measure()

    def _set(self, hardware: Hardware) -> None:
        self.hardware = hardware
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self.problem = f"{problem} “Check this machine” tells more."
        self.changed.emit()


class EngineCard(Card):
    """Shown once the engine turns out to be missing, until it is set up."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.missing = self.is_ready = False
        self._looking = Task(self, "Looking for the training engine")
        self._looking.succeeded.connect(self._set_ready)
        self._looking.failed.connect(self._fail)
        self.task = Task(self, "Setting up the training engine")
        self.task.succeeded.connect(self.look)
        self.task.failed.connect(self._fail)
        self.task.busy_changed.connect(self._offer)
        self.set_up = button(
            f"Set up the engine ({download_size_text()})",
            "Download TensorFlow into a folder of its own.",
            lambda: self.task.start(set_up_engine),
            primary=True,
        )
        self.progress = ProgressRow(self.task, tooltip="Stop the download. You can start it again.")
        self.append(self.set_up)
        self.append(self.progress)
        self._offer(False)
        self.hide()
        # Looking reads a hundred packages' metadata, and would hold the GIL while the dock opens.
        soon = QTimer(self, interval=FIRST_LOOK_MS, singleShot=True)
        soon.timeout.connect(self.look)
        soon.start()

    def look(self) -> None:
        self._looking.call(engine_ready)

    def _offer(self, busy: bool) -> None:
        self.say("Training needs a one-time download. It changes nothing in napari itself.", "info")
        self.set_up.setVisible(not busy)

    def _set_ready(self, ready: bool) -> None:
        self.missing, self.is_ready = not ready, ready
        self.setVisible(self.missing)
        self.changed.emit()

    def _fail(self, problem: str) -> None:
        self.say(problem, "error")
        self.show()


class PyTorchCard(Card):
    """Behind a link that shows only where the second back end is worth its download."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.task, self._looking = (
            Task(self, "Setting up PyTorch"),
            Task(self, "Looking for PyTorch"),
        )
        self.offer = link("Try PyTorch…", "A second way to use this computer's GPU.", self.show)
        self.set_up = button(
            f"Set up PyTorch ({download_size_text('pytorch')})",
            "Download it into a folder of its own. Auto then takes whichever is faster.",
            lambda: self.task.start(partial(set_up_engine, "pytorch")),
        )
        self.append(self.set_up)
        self.append(ProgressRow(self.task, tooltip="Stop the download. You can start it again."))
        self.task.busy_changed.connect(self.set_up.setHidden)
        self.task.succeeded.connect(self._finish)
        self._looking.succeeded.connect(self._show_reason)
        for task in (self.task, self._looking):
            task.failed.connect(partial(self.say, level="error"))
        self._show_reason("")
        soon = QTimer(self, interval=FIRST_LOOK_MS, singleShot=True)
        soon.timeout.connect(lambda: self._looking.call(pytorch_offer))
        soon.start()

    def _show_reason(self, reason: str) -> None:
        self.say(reason, "info")
        self.offer.setHidden(not reason)
        self.hide()

    def _finish(self) -> None:
        self._show_reason("")
        self.changed.emit()


class DoctorDialog(Dialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Check this machine")
        self.task = Task(self, "Checking this machine")
        self.task.succeeded.connect(self._show_report)
        self.task.failed.connect(self._fail)
        self.task.cancelled.connect(self.reject)
        self.message = Message(
            "A tiny network is trained on each device. This takes a minute or so."
        )
        self.report = QPlainTextEdit(readOnly=True)
        self.report.setToolTip(tip("The report. It holds no file names or paths of yours."))
        family = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont).family()
        self.report.setStyleSheet(f'font-family: "{family}"')
        self.copy = button("Copy", "Copy the report, to paste into a bug report.", self._copy)
        self.copy.setEnabled(False)
        self.lay_out(
            [self.message, self.report, ProgressRow(self.task)],
            button("Close", "Close this window.", self.reject),
            self.copy,
        )
        self.resize(860, 520)
        self.task.start(_examine)

    def _show_report(self, report: Any) -> None:
        self.report.setPlainText(report.text)
        self.copy.setEnabled(True)
        if report.problems:
            self.message.say(report.problems[0], "warning")
        else:
            self.message.say("This machine is ready to train.", "success")

    def _fail(self, problem: str) -> None:
        self.message.say(problem, "error")

    def _copy(self) -> None:
        copy_text(self.report.toPlainText())


def copy_text(text: str) -> None:
    clipboard = QApplication.clipboard()
    assert clipboard is not None
    clipboard.setText(text)


def _examine(on_event: Listener, stop: threading.Event) -> Any:
    from napari_metal_trainer.api.doctor.examination import doctor

    return doctor(on_event=on_event, stop=stop)
