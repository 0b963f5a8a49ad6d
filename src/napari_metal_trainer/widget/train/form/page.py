"""The form: what to learn from, for how long and on what."""

from typing import Any

from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import QScrollArea, QWidget

from napari_metal_trainer.api.history import RunEntry, denoiser_options
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.findings import Finding, Fix, Place
from napari_metal_trainer.core.plan import Plan
from napari_metal_trainer.core.settings import Settings
from napari_metal_trainer.widget.train.form.advanced import Advanced
from napari_metal_trainer.widget.train.form.checker import Checker
from napari_metal_trainer.widget.train.form.data_rows import DataRows
from napari_metal_trainer.widget.train.form.findings import FindingList
from napari_metal_trainer.widget.train.form.footer import Footer
from napari_metal_trainer.widget.train.form.gauge import MemoryGauge
from napari_metal_trainer.widget.train.form.guidance import Situation, guide, worth_listing
from napari_metal_trainer.widget.train.form.options import Options
from napari_metal_trainer.widget.train.form.places import Places
from napari_metal_trainer.widget.ui.controls import column
from napari_metal_trainer.widget.ui.draft import Draft
from napari_metal_trainer.widget.ui.engine import EngineCard, Machine, PyTorchCard
from napari_metal_trainer.widget.ui.forms import Cards, Rows, reveal
from napari_metal_trainer.widget.ui.tasks import explain
from napari_metal_trainer.widget.viewer.layer_events import LayerWatcher


class TrainForm(QWidget):
    """Every change leads to `_check` or `_draw`, which work everything out afresh."""

    train_requested = Signal()
    label_requested = Signal()

    def __init__(self, viewer: Any) -> None:
        super().__init__()
        self.draft = Draft(self)
        self.checker = Checker(self)
        self.machine = Machine(self)
        self.watcher = LayerWatcher(viewer, self)
        self.places = Places(viewer, self)
        self.earlier: list[RunEntry] = []
        self.plan: Plan | None = None
        self._settings: Settings | None = None
        self._problem = ""

        rows = Rows()
        self.options = Options(self.draft, self)
        self.data = DataRows(viewer, self.draft, self.checker, rows)
        self.picker = self.data.picker
        self.gauge = MemoryGauge()
        self.engine = EngineCard()
        self.pytorch = PyTorchCard()
        self.notices = Cards()
        self.findings = FindingList()
        self.advanced = Advanced(self.draft)
        self.footer = Footer(viewer, self)
        self._lay_out(rows)
        self._connect()
        self.picker.follow_layers()
        self._draw()

    def settings(self) -> Settings:
        """Raises InputError."""
        boxes = self.data.boxes.regions() if self.draft.needs_labels else ()
        return self.draft.settings(boxes)

    def complain(self, problem: str) -> None:
        self.notices.complain(problem)
        self._draw()

    def set_earlier(self, earlier: list[RunEntry]) -> None:
        self.earlier = earlier
        self._draw()

    def _lay_out(self, rows: Rows) -> None:
        rows.add_gap()
        rows.add("Start", self.options.start.native, self.options.start_folder)
        self._denoiser_row = rows.add("Denoise", self.options.denoiser.native)
        rows.add("Time", self.options.time.native)
        rows.add("Device", self.options.device.native)
        rows.add("", self.pytorch.offer)
        rows.add("", self.pytorch)
        rows.add("Memory", self.gauge.bar, self.gauge.details)
        rows.add("", self.gauge.breakdown)
        inside = QWidget()
        top = (self.engine, self.notices, self.options.method_row)
        column(inside, *top, rows, self.findings, self.advanced).addStretch()
        self.scroller = QScrollArea(widgetResizable=True)
        self.scroller.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.scroller.setWidget(inside)
        column(self, self.scroller, self.footer)

    def _connect(self) -> None:
        self.draft.changed.connect(self._check)
        self.picker.images_changed.connect(self.draft.forget_the_data)
        self.picker.changed.connect(self._check)
        self.data.boxes.changed.connect(self._check_edited)
        self.watcher.listed.connect(self._follow_layers)
        self.watcher.edited.connect(self._follow_edit)
        self.watcher.selected.connect(self.data.follow_selection)
        self.checker.changed.connect(self._draw)
        self.machine.changed.connect(self._draw)
        self.pytorch.changed.connect(self._look_around)
        self.engine.changed.connect(self._look_around)
        self.advanced.folder_changed.connect(self.machine.measure)
        self.findings.show_requested.connect(self._show_place)
        self.findings.fix_requested.connect(self._fix)
        self.findings.edit_requested.connect(self.data.edit_reading)
        self.data.learnt.clicked.connect(self._show_as_learnt)
        self.places.failed.connect(self.notices.complain)

    def _look_around(self) -> None:
        if not self.engine.missing:
            self.machine.look_for_gpus()
        self._draw()

    def _follow_layers(self) -> None:
        had_boxes = bool(getattr(self._settings, "regions", ()))
        self.picker.follow_layers()
        self._check(edited=had_boxes)  # their layer may be the one that went

    def _follow_edit(self, layer: Any) -> None:
        if layer in self.picker.selection.layers or self.data.boxes.uses(layer):
            self._check_edited()

    def _check_edited(self) -> None:
        self._check(edited=True)

    def _check(self, edited: bool = False) -> None:
        self._settings, self._problem = None, ""
        try:
            self._settings = self.settings()
            if self.picker.selection.images:
                self.checker.want(self.picker.selection, self._settings, edited)
            else:
                self.checker.clear()
        except Exception as error:
            self._problem = explain(error)
            if edited or not self.checker.is_about(self.picker.selection):
                self.checker.clear()
        self._draw()

    def _draw(self) -> None:
        facts = self.checker.result.survey.facts if self.checker.result else None
        if facts and self.options.follow_channels(facts.channels):
            return  # the change has drawn the form
        now = self._situation()
        self.plan = now.plan
        self.options.show(self.machine.hardware, self.earlier)
        denoisers = len(denoiser_options(self.earlier, "")) > 1
        reveal(self._denoiser_row, self.draft.needs_labels and denoisers)
        self.data.show()
        self.gauge.show(now.plan.memory if now.plan else None)
        self.findings.set_findings(findings := worth_listing(now))
        said = {card.message.text() for card in self.notices.cards}
        if any(finding.message in said for finding in findings):
            self.notices.clear()  # the finding says it too, and goes once it is mended
        self.advanced.show_plan(now.plan)
        self.footer.show_guide(guide(now))

    def _situation(self) -> Situation:
        checked, hardware, plan = self.checker.result, self.machine.hardware, None
        problem = self._problem or self.checker.problem
        findings = checked.survey.findings if checked else ()
        if checked and checked.survey.facts and hardware and self._settings:
            try:
                plan = checked.plan(self._settings, hardware)
                findings = plan.findings
            except InputError as error:
                problem = str(error)
        if hardware is None:
            problem = problem or self.machine.problem
        elif self.machine.problem:
            findings += (Finding(level="warning", code="engine", message=self.machine.problem),)
        return Situation(
            self.draft.needs_labels,
            self.picker.selection,
            engine_missing=self.engine.missing,
            problem=problem,
            findings=findings,
            plan=plan,
            checked=self.checker.fraction,
        )

    def _show_place(self, place: Place) -> None:
        if self.checker.result and self._settings:
            survey = self.checker.result.survey
            self.places.show(place, self.picker.selection, survey, self._settings)

    def _show_as_learnt(self) -> None:
        if self.checker.result:
            self.places.show_as_learnt(self.checker.result.survey)

    def _fix(self, fix: Fix) -> None:
        self.draft.change(**fix.changes)
