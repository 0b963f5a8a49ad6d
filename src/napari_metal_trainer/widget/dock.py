"""The dock: Label, Train, Review and Apply."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QScrollArea, QSizePolicy, QTabWidget, QWidget

from napari_metal_trainer.api.run import Run
from napari_metal_trainer.widget.state import DockState
from napari_metal_trainer.widget.ui.controls import column, tip
from napari_metal_trainer.widget.ui.style import colours, style_sheet
from napari_metal_trainer.widget.ui.tasks import Task

SIZE = QSize(380, 700)
TABS = {
    "Label": "Find nuclei, correct them with clicks, and teach the model.",
    "Train": "Teach a model to segment nuclei or to remove noise.",
    "Review": "See how good a model is, and where it goes wrong.",
    "Apply": "Use a model on layers or on a folder of images.",
}


class TrainerDock(QWidget):
    """Each tab is built when it is first needed, so that the dock opens quickly."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.state = DockState(napari_viewer, self)
        self.viewer = self.state.viewer
        self._built: dict[str, Any] = {}
        self._pages = {name: _page() for name in TABS}
        self.tabs = QTabWidget()
        self.tabs.setObjectName("metal_trainer_tabs")
        bar = self.tabs.tabBar()
        assert bar is not None
        bar.setObjectName("metal_trainer_bar")
        bar.setDrawBase(False)
        for name, tooltip in TABS.items():
            self.tabs.setTabToolTip(self.tabs.addTab(self._pages[name], name), tip(tooltip))
        column(self, self.tabs)
        self.setMinimumWidth(SIZE.width() - 20)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self._follow_theme()
        self.viewer.events.theme.connect(self._follow_theme)
        self.tabs.currentChanged.connect(self._build_current)
        self.state.retrain_requested.connect(self._show_train)
        self.state.resume_requested.connect(self._show_train)
        self.state.label_requested.connect(self._show_label)
        self.state.review_requested.connect(partial(self._show_run_in, "Review"))
        self.state.apply_requested.connect(partial(self._show_run_in, "Apply"))
        self._build_current()

    @property
    def last_run(self) -> Run | None:
        """The run that last ended, or was picked, in this dock."""
        return self.state.current_run

    def tab(self, name: str) -> Any:
        """The Label, Train, Review or Apply tab."""
        if name not in self._built:
            module = import_module(f"{__package__}.{name.lower()}.tab")
            make: Callable[[DockState], QWidget] = getattr(module, f"{name}Tab")
            self._built[name] = make(self.state)
            self._pages[name].setWidget(self._built[name])
        return self._built[name]

    def show_tab(self, name: str) -> Any:
        self.tabs.setCurrentWidget(self._pages[name])
        return self.tab(name)

    def sizeHint(self) -> QSize:
        return SIZE

    def event(self, event: Any) -> bool:
        # napari closes a dock by taking its parent away.
        orphaned = event.type() == QEvent.Type.ParentChange and self.parent() is None
        if orphaned or event.type() == QEvent.Type.Close:
            for task in self.findChildren(Task):
                task.abandon()
            self.state.closed.emit()
        return bool(super().event(event))

    def _build_current(self) -> None:
        self.tab(list(TABS)[self.tabs.currentIndex()])

    def _show_label(self, what: Any) -> None:
        self.show_tab("Label").take_up(what)

    def _show_train(self) -> None:
        self.show_tab("Train")

    def _show_run_in(self, name: str, run: Run) -> None:
        self.state.set_run(run)
        self.show_tab(name)

    def _follow_theme(self) -> None:
        self.setStyleSheet(style_sheet(colours(self.viewer.theme)))


def _page() -> QScrollArea:
    page = QScrollArea()
    page.setWidgetResizable(True)
    page.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return page
