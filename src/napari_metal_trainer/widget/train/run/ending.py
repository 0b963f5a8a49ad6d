"""How a run has ended, and what can be done next."""

from qtpy.QtCore import QUrl, Signal
from qtpy.QtGui import QDesktopServices
from qtpy.QtWidgets import QWidget

from napari_metal_trainer.api.run import Run
from napari_metal_trainer.core.settings import DEFAULT_MINUTES
from napari_metal_trainer.core.words import duration_text
from napari_metal_trainer.widget.ui.controls import Level, Message, button, column, row
from napari_metal_trainer.widget.ui.forms import link

_LEVELS: dict[str, Level] = {"finished": "success", "stopped": "info", "failed": "error"}
_NEXT = "Review shows how good the model is; Apply uses it on your images."


class Ending(QWidget):
    resume_requested = Signal(object)
    """With the keywords for `resume`."""

    def __init__(self) -> None:
        super().__init__()
        self.status = ""
        self._run: Run | None = None
        self._minutes = DEFAULT_MINUTES
        self.message = Message()
        self.review = button("Review", "See how good the model is.", primary=True)
        self.apply = button("Apply", "Use the model on layers or a folder.")
        self.resume = button("Resume", "Go on from the last checkpoint.", self._resume)
        self.on_cpu = button(
            "Resume on the CPU", "Go on without the GPU.", lambda: self._resume(device="cpu")
        )
        self.more = button(
            "", "Go on training this model.", lambda: self._resume(more_minutes=self._minutes)
        )
        self.back = button("Back to settings", "Change the data or settings, and train again.")
        self.folder = link("Open the run's folder", "It holds the model and the log.", self._open)
        for each in (self.apply, self.resume, self.on_cpu, self.more, self.back):
            each.setProperty("segment", True)
        self._with_model = row(self.review, self.apply)
        others = row(self.resume, self.on_cpu, self.more, self.back)
        column(self, self.message, self._with_model, others, self.folder)

    def show_end(self, run: Run, problem: str | None, offered_minutes: float | None) -> None:
        record, self._run = run.record, run
        self.status = "failed" if problem else record.status
        has_model = run.has_model and not problem
        text = f"Failed. {problem}" if problem else record.message
        self.message.say(f"{text} {_NEXT}" if has_model else text, _LEVELS[self.status])
        self._with_model.setVisible(has_model)
        self._minutes = offered_minutes or min(record.plan.minutes or DEFAULT_MINUTES, 60)
        self.more.setText(f"Train {duration_text(60 * self._minutes)} more")
        self.more.setVisible(self.status == "finished")
        self.resume.setVisible(self.status != "finished")
        on_gpu = bool(record.attempts) and record.attempts[-1].device == "gpu"
        self.on_cpu.setVisible(self.status == "failed" and on_gpu)
        self.show()

    def _resume(self, **how: object) -> None:
        self.resume_requested.emit(how)

    def _open(self) -> None:
        assert self._run is not None
        QDesktopServices.openUrl(QUrl.fromLocalFile(str(self._run.path)))
