"""What the tabs share. They ask for things here, and never of each other."""

from pathlib import Path
from typing import Any

from qtpy.QtCore import QObject, Signal

from napari_metal_trainer.api.run import Run
from napari_metal_trainer.widget.viewer.selection import Selection


class DockState(QObject):
    run_changed = Signal(object)
    """A run has ended or was picked; it is `current_run` now."""
    retrain_requested = Signal(object)
    """Show the Train tab and train on the present layers, starting from this run."""
    resume_requested = Signal(object)
    """Show the Train tab and go on with this run."""
    apply_requested = Signal(object)
    """Show the Apply tab with this run chosen."""
    review_requested = Signal(object)
    """Show the Review tab, with this run as `current_run`."""
    label_requested = Signal(object)
    """Show the Label tab with this image layer, or with the labelling behind this run."""
    closed = Signal()
    """The dock was closed; its tasks have been stopped."""

    def __init__(self, viewer: Any, parent: QObject | None = None) -> None:
        super().__init__(parent)
        # napari hands plugins a proxy, through which a layer is never identical to itself.
        self.viewer = getattr(viewer, "__wrapped__", viewer)
        self.current_run: Run | None = None
        self.is_training = False
        self._selections: dict[Path, Selection] = {}
        self.viewer.layers.events.removed.connect(self._let_go)

    def set_run(self, run: Run) -> None:
        self.current_run = run
        self.run_changed.emit(run)

    def set_training(self, is_training: bool) -> None:
        self.is_training = is_training

    def remember_selection(self, run: Path, selection: Selection) -> None:
        if selection.images:
            self._selections[run] = selection

    def selection_of(self, run: Run) -> Selection | None:
        """What the run learnt from in this dock, while all its layers are open."""
        return self._selections.get(run.path)

    def _let_go(self, event: Any) -> None:
        kept = self._selections.items()
        self._selections = {run: each for run, each in kept if event.value not in each.layers}
