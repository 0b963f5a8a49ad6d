"""Every planned value with its reason, and a place to override it."""

from functools import partial

from magicgui.widgets import LineEdit
from qtpy.QtCore import Signal

from napari_metal_trainer.api.machine import home
from napari_metal_trainer.core.fields import about
from napari_metal_trainer.core.plan import Choice, Plan
from napari_metal_trainer.core.settings import SETTINGS, ReadOptions
from napari_metal_trainer.core.words import shape_text
from napari_metal_trainer.widget.ui.controls import Message, PathPicker, tip
from napari_metal_trainer.widget.ui.draft import Draft
from napari_metal_trainer.widget.ui.fields import parsed, shown
from napari_metal_trainer.widget.ui.forms import Fold, Rows, Selector, link, reveal
from napari_metal_trainer.widget.ui.preferences import prefer, preferences

IN_THE_FORM = {*ReadOptions.model_fields, "device", "start_from", "denoiser", "regions"}
FIELDS = {name: x for name, x in about(*SETTINGS.values()).items() if name not in IN_THE_FORM}


class Advanced(Fold):
    """Its rows are built when it is first opened."""

    folder_changed = Signal()

    def __init__(self, draft: Draft) -> None:
        self._body = Rows()
        super().__init__(
            "Every planned value, why it was chosen, and a way to change it.", self._body
        )
        self._draft = draft
        self._plan: Plan | None = None
        self.lines: dict[str, _Line] = {}
        self.toggled.connect(self._draw)
        self._draw()

    def show_plan(self, plan: Plan | None) -> None:
        self._plan = plan
        self._draw()

    def _draw(self) -> None:
        is_open, plan = self.isExpanded(), self._plan
        summary = f" (patch {shape_text(plan.patch)}, batch {plan.batch})" if plan else ""
        self.setText(f"Advanced{summary}")
        if is_open:
            if not self.lines:
                self._build()
            choices = {choice.name: choice for choice in plan.choices} if plan else {}
            for name, line in self.lines.items():
                line.show(choices.get(name))

    def _build(self) -> None:
        self.folder = PathPicker(
            "Each training gets a folder of its own in here.", placeholder=str(home() / "runs")
        )
        self.folder.set_path(preferences().runs_folder)
        self.folder.changed.connect(self._set_folder)
        self._body.add("Save runs in", self.folder)
        self.lines = {name: _Line(name, self._draft, self._body) for name in FIELDS}
        self.reset = link("Reset all", "Give every value back to the planner.", self._reset)
        self._body.add("", self.reset)

    def _set_folder(self) -> None:
        prefer(runs_folder=self.folder.path and self.folder.path.absolute())
        self.folder_changed.emit()

    def _reset(self) -> None:
        self._draft.change(**dict.fromkeys(FIELDS))


class _Line:
    def __init__(self, name: str, draft: Draft, rows: Rows) -> None:
        self._name, self._field, self._draft = name, FIELDS[name], draft
        self.editor: Selector | LineEdit
        if self._field.options:
            self.editor = Selector(self._field.help, self._set)
        else:
            self.editor = LineEdit(tooltip=tip(f"{self._field.help} Leave empty for automatic."))
            self.editor.native.editingFinished.connect(partial(self._typed, self.editor))
        self.reason = Message(level="hint")
        self._widgets = rows.add(self._field.title, self.editor.native)
        rows.add_wide(self.reason)

    def show(self, choice: Choice | None) -> None:
        known = SETTINGS[self._draft.method].model_fields.get(self._name)
        reveal(self._widgets, known is not None)
        self.reason.say(choice.reason if choice else "")
        if known is None:
            return
        own, field = self._draft.get(self._name), self._field
        default = self._draft.minutes if self._name == "minutes" else known.default
        automatic = shown(field, choice.value if choice and not choice.overridden else default)
        if isinstance(self.editor, Selector):
            text = f"Automatic: {automatic}" if automatic else "Automatic"
            self.editor.offer([(text, None), *field.options], own)
        else:
            self.editor.native.setPlaceholderText(automatic or "automatic")
            if not self.editor.native.isModified():  # the user is typing
                self.editor.value = "" if own is None else shown(field, own)

    def _typed(self, editor: LineEdit) -> None:
        if editor.native.isModified():
            editor.native.setModified(False)
            self._set(parsed(self._field, editor.value))

    def _set(self, value: object) -> None:
        self._draft.change(**{self._name: value})
