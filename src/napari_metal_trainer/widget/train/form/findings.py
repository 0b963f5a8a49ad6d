"""What the checks found, each with a button to look at it or to mend it."""

from qtpy.QtCore import Signal
from qtpy.QtWidgets import QPushButton, QWidget

from napari_metal_trainer.core.findings import Finding
from napari_metal_trainer.widget.ui.controls import Level, column
from napari_metal_trainer.widget.ui.forms import Card, Cards, link

SHOWN = 2
_LEVELS: dict[str, Level] = {
    "error": "error",
    "warning": "warning",
    "repaired": "info",
    "note": "info",
}


class FindingList(QWidget):
    """The gravest few; the others are a click away."""

    show_requested = Signal(object)
    fix_requested = Signal(object)
    edit_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self._findings: list[Finding] = []
        self._all = False
        self.list = Cards()
        self.more = link("", "Show or hide the other things that the checks found.", self._toggle)
        column(self, self.list, self.more).setSpacing(2)
        self.hide()

    def set_findings(self, findings: list[Finding]) -> None:
        findings = sorted(findings, key=lambda finding: list(_LEVELS).index(finding.level))
        if findings != self._findings:
            self._findings = findings
            self._fill()

    def _toggle(self) -> None:
        self._all = not self._all
        self._fill()

    def _fill(self) -> None:
        self.list.clear()
        for finding in self._findings[: None if self._all else SHOWN]:
            self.list.add(Card(finding.message, _LEVELS[finding.level], *self._actions(finding)))
        hidden = len(self._findings) - SHOWN
        self.more.setText("Show fewer" if self._all else f"Show {hidden} more")
        self.more.setVisible(hidden > 0)
        self.setVisible(bool(self._findings))

    def _actions(self, finding: Finding) -> list[QPushButton]:
        actions, place, fix = [], finding.place, finding.fix
        if place is not None:
            tooltip = "Go to this place in the viewer."
            actions.append(link("Show", tooltip, lambda: self.show_requested.emit(place)))
        if fix is not None:
            tooltip = "Change the settings to put this right. Your data stays as it is."
            actions.append(link(fix.label, tooltip, lambda: self.fix_requested.emit(fix)))
        if finding.code == "guessed_axes":
            actions.append(
                link("Set the axes", "Say which axis is which.", self.edit_requested.emit)
            )
        return actions
