"""Controls that the tabs' forms are made of."""

from collections.abc import Callable, Sequence
from typing import Any

from magicgui.widgets import ComboBox
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDialog, QFrame, QGridLayout, QHBoxLayout, QLabel, QPushButton, QWidget
from superqt import QCollapsible

from napari_metal_trainer.widget.ui.controls import (
    Level,
    Message,
    button,
    column,
    narrow,
    restyle,
    tip,
)

Option = tuple[str, Any]
LABEL_WIDTH = 58
SIDE_WIDTH = 66


class Selector:
    """A drop-down list whose options come and go. `on_pick` hears only of the user's picks."""

    def __init__(self, tooltip: str, on_pick: Callable[[Any], object] | None = None) -> None:
        self._options: list[Option] = []
        self._on_pick = on_pick
        self._texts: list[str] = []
        # A function, because magicgui asks again whenever the box gets a new parent.
        self._box = ComboBox(choices=self._choices, tooltip=tip(tooltip))
        self._box.changed.connect(self._picked)
        self.native = narrow(self._box.native)

    @property
    def value(self) -> Any:
        return self._options[self._box.value][1]

    def offer(self, options: Sequence[Option], chosen: Any = None) -> None:
        with self._box.changed.blocked():
            if (texts := [text for text, _ in options]) != self._texts:
                self._list([])  # or magicgui keeps the old order
                self._list(texts)
            self._options = list(options)
            values = [value for _, value in options]
            self._box.value = values.index(chosen) if chosen in values else 0

    def _list(self, texts: list[str]) -> None:
        self._texts = texts
        self._box.reset_choices()

    def _choices(self, box: object) -> list[tuple[str, int]]:
        """magicgui merges equal texts, so repeats get trailing blanks."""
        return [(text + " " * self._texts[:i].count(text), i) for i, text in enumerate(self._texts)]

    def _picked(self) -> None:
        if self._on_pick is not None:
            self._on_pick(self.value)


class Rows(QWidget):
    """Labelled rows, each with room for a button at its side."""

    def __init__(self, label_width: int = LABEL_WIDTH) -> None:
        super().__init__()
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(4)
        self._grid.setColumnMinimumWidth(0, label_width)
        self._grid.setColumnStretch(1, 1)

    def add(self, title: str, control: QWidget, side: QWidget | None = None) -> list[QWidget]:
        """Returns the row's widgets, for `reveal`."""
        line, widgets = self._grid.rowCount(), [control]
        self._grid.addWidget(control, line, 1, 1, 1 if side else 2)
        if title:
            widgets.append(label := QLabel(title))
            label.setTextFormat(Qt.TextFormat.PlainText)
            label.setToolTip(control.toolTip())
            self._grid.addWidget(label, line, 0)
        if side:
            widgets.append(side)
            side.setMinimumWidth(SIDE_WIDTH)
            self._grid.addWidget(side, line, 2)
        return widgets

    def add_wide(self, widget: QWidget) -> None:
        self._grid.addWidget(widget, self._grid.rowCount(), 0, 1, 3)

    def add_gap(self) -> None:
        self._grid.setRowMinimumHeight(self._grid.rowCount(), 8)


def reveal(widgets: Sequence[QWidget], visible: bool) -> None:
    for widget in widgets:
        widget.setVisible(visible)


def link(text: str, tooltip: str, on_click: Callable[[], object] | None = None) -> QPushButton:
    """A button for what is seldom needed, which should not compete with the next step."""
    made = button(text, tooltip, on_click)
    made.setProperty("link", True)
    made.setCursor(Qt.CursorShape.PointingHandCursor)
    return made


class Fold(QCollapsible):  # type: ignore[misc]
    """Advanced settings, out of sight until they are asked for."""

    def __init__(self, tooltip: str, content: QWidget) -> None:
        super().__init__("Advanced")
        self.toggle = self.toggleButton()
        self.toggle.setToolTip(tip(tooltip))
        self.toggle.setProperty("link", True)
        self.setContent(content)
        self.setDuration(0)
        self.collapse(animate=False)
        content.hide()
        self.toggled.connect(self._fit)
        (self.layout() or QHBoxLayout()).setContentsMargins(0, 0, 0, 0)

    def _fit(self, expanded: bool) -> None:
        """The rows come and go, so the height that it opened with must not be a limit."""
        self.content().setMaximumHeight(2**24 - 1)
        self.content().setVisible(expanded)


class Card(QFrame):
    """A message with a coloured edge, and buttons for what can be done about it."""

    def __init__(self, text: str = "", level: Level = "info", *actions: QWidget) -> None:
        super().__init__()
        self.message = Message()
        self._body = column(self, self.message)
        self._body.setSpacing(0)
        buttons = QHBoxLayout()
        buttons.setSpacing(10)
        buttons.addStretch()
        for action in actions:
            buttons.addWidget(action)
        self._body.addLayout(buttons)
        self.level = level
        self.say(text, level)

    def say(self, text: str, level: Level) -> None:
        self.level = level
        self.message.say(text)
        restyle(self, "card", level)

    def append(self, widget: QWidget) -> None:
        self._body.addWidget(widget)


class Cards(QWidget):
    """Cards, one below the other."""

    def __init__(self) -> None:
        super().__init__()
        self.cards: list[Card] = []
        self._layout = column(self)
        self.hide()

    def add(self, card: Card, keep: int | None = None) -> None:
        self.cards.append(card)
        self._layout.addWidget(card)
        card.show()
        if keep is not None:
            self._drop(len(self.cards) - keep)
        self.show()

    def complain(self, problem: str) -> None:
        self.clear()
        self.add(Card(problem, "error", link("Dismiss", "Hide this message.", self.clear)))

    def clear(self) -> None:
        self._drop(len(self.cards))
        self.hide()

    def _drop(self, oldest: int) -> None:
        for _ in range(oldest):
            card = self.cards.pop(0)
            card.hide()
            card.deleteLater()


class Dialog(QDialog):
    """Open it with `open()`, which does not block."""

    def __init__(self, parent: QWidget, title: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self.setMinimumWidth(400)

    def lay_out(self, widgets: Sequence[QWidget], *buttons: QPushButton) -> None:
        """The last button is the default."""
        layout, bottom = column(self, *widgets, margin=12), QHBoxLayout()
        layout.setSpacing(10)
        bottom.addStretch()
        for each in buttons:
            each.setMinimumWidth(80)
            bottom.addWidget(each)
        layout.addLayout(bottom)
        buttons[-1].setDefault(True)
