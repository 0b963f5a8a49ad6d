"""The report, and exporting the model."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QUrl
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QFileDialog, QLineEdit, QWidget

from napari_metal_trainer.api.run import Run
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.widget.ui.controls import Message, ProgressRow, button, column, row, tip
from napari_metal_trainer.widget.ui.forms import Dialog, Rows, Selector, link
from napari_metal_trainer.widget.ui.tasks import Task

_KINDS = {
    "package": "One file for the BioImage Model Zoo's tools. It holds a small piece of your "
    "held-out image, as its test and its cover.",
    "folder": "For the stardist and n2v libraries, and for this plugin on another computer.",
}


class ExportDialog(Dialog):
    def __init__(self, parent: QWidget, run: Run, export: Callable[..., object]) -> None:
        super().__init__(parent, "Export the model")
        self._run, self._export = run, export
        self.kind = Selector("The form in which to share the model.", self._show)
        self.kind.offer([("bioimage.io package (.zip)", "package"), ("Model folder", "folder")])
        self.about = Message(level="hint")
        self.name = _field("Optional", "The model's name in the BioImage Model Zoo.")
        self.authors = _field("Optional; separate them with ;", "Who made the model.")
        self.license = _field("Optional, such as CC-BY-4.0", "A licence's SPDX identifier.")
        self.problem = Message(level="error")
        self._credits = Rows()
        for title, field in (
            ("Name", self.name),
            ("Authors", self.authors),
            ("Licence", self.license),
        ):
            self._credits.add(title, field)
        self.go = button("Export…", "Choose where to save it.", self._go)
        parts = self.kind.native, self.about, self._credits, self.problem
        self.lay_out(parts, button("Cancel", "Export nothing.", self.reject), self.go)
        self._show("package")

    def _show(self, kind: str) -> None:
        self.about.say(_KINDS[kind])
        self._credits.setVisible(kind == "package")

    def _go(self) -> None:
        try:
            credits = self._checked_credits() if self.kind.value == "package" else {}
            out = self._ask_where(".zip" if credits else "")
        except InputError as error:
            return self.problem.say(str(error))
        if out is not None:
            self._export(out, **credits)
            self.accept()

    def _checked_credits(self) -> dict[str, Any]:
        from napari_metal_trainer.results.export.description import checked_credits

        name, authors = self.name.text().strip() or None, self.authors.text().split(";")
        checked_credits(name, "Model", authors, self.license.text())
        return {"name": name, "authors": authors, "license": self.license.text()}

    def _ask_where(self, suffix: str) -> Path | None:
        start = str(Path.home() / f"{self._run.path.name}_model{suffix}")
        kinds = "bioimage.io package (*.zip)" if suffix else ""
        if not (typed := QFileDialog.getSaveFileName(self, "Export as", start, kinds)[0]):
            return None
        out = Path((typed[:-4] if typed.lower().endswith(".zip") else typed) + suffix)
        if str(out).lower() != str(Path(typed)).lower() and out.exists():  # nobody was asked
            raise InputError(f"{out} exists already. Choose another name.")
        return out


class Sharing(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.task = Task(self, "Exporting the model")
        self.report_task = Task(self, "Writing the report")
        self.report = button(
            "Open report",
            "Scores, pictures and a methods paragraph, in your browser.",
            self._report,
        )
        self.export = button("Export…", "Share the model as a package or a folder.", self._ask)
        self.folder = link(
            "Run folder", "It holds the model, the report and the log.", self._folder
        )
        self.message = Message()
        column(
            self, row(self.report, self.export, self.folder), ProgressRow(self.task), self.message
        )
        self.task.succeeded.connect(self._done)
        self.task.cancelled.connect(self._cancelled)
        self.report_task.succeeded.connect(_open)
        for task in (self.task, self.report_task):
            task.failed.connect(self._complain)

    def show_run(self, run: Run, truth: Path | None) -> None:
        self._run, self._truth = run, truth
        self.message.say("")

    def _report(self) -> None:
        self.report_task.call(partial(self._run.report, truth=self._truth))

    def _folder(self) -> None:
        _open(self._run.path)

    def _ask(self) -> None:
        ExportDialog(self, self._run, self._export).open()

    def _export(self, out: Path, **credits: Any) -> None:
        self.message.say("")
        self.task.start(partial(self._run.export, out, **credits))

    def _done(self, path: Path) -> None:
        self.message.say(f"Exported to {path}", "success")

    def _cancelled(self) -> None:
        self.message.say("Cancelled. Nothing was written.", "hint")

    def _complain(self, problem: str) -> None:
        self.message.say(problem, "error")


def _field(placeholder: str, tooltip: str) -> QLineEdit:
    field = QLineEdit()
    field.setPlaceholderText(placeholder)
    field.setToolTip(tip(tooltip))
    return field


def _open(path: Path) -> None:
    QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))
