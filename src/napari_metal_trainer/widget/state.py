"""What the three tabs share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from weakref import ref

from qtpy.QtCore import QObject, Signal

from napari_metal_trainer.api.run import Run


class DockState(QObject):
    run_changed = Signal(object)
    """A run has ended or was picked; it is `current_run` now."""
    retrain_requested = Signal(object)
    """Show the Train tab and train on the present layers, starting from this run."""
    apply_requested = Signal(object)
    """Show the Apply tab with this run chosen."""
    review_requested = Signal(object)
    """Show the Review tab, with this run as `current_run`."""
    closed = Signal()
    """The dock was closed; its tasks have been stopped."""

    def __init__(self, viewer: Any, parent: QObject | None = None) -> None:
        super().__init__(parent)
        # napari hands plugins a proxy, through which a layer is never identical to itself.
        self.viewer = getattr(viewer, "__wrapped__", viewer)
        self.current_run: Run | None = None
        self._layers: dict[Path, tuple[list[ref[Any]], list[ref[Any]]]] = {}

    def set_run(self, run: Run) -> None:
        self.current_run = run
        self.run_changed.emit(run)

    def remember_layers(self, run: Path, images: Sequence[Any], labels: Sequence[Any]) -> None:
        self._layers[run] = [ref(layer) for layer in images], [ref(layer) for layer in labels]

    def layers_of(self, run: Run) -> tuple[list[Any], list[Any]] | None:
        """The image and labels layers that `run` learnt from, by `SampleInfo.source`.

        None unless all are still in the viewer. Of an image whose channels are split over
        several layers it has the first. For denoising there are no labels.
        """
        if run.path not in self._layers:
            return None
        images, labels = ([layer() for layer in group] for group in self._layers[run.path])
        present = all(
            any(layer is open_one for open_one in self.viewer.layers) for layer in images + labels
        )
        return (images, labels) if present else None
