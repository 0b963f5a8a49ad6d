"""Turns the viewer's many events into the few that matter to the form."""

from typing import Any

from napari.layers import Labels, Shapes
from qtpy.QtCore import QObject, QTimer, Signal

from napari_metal_trainer.widget.viewer.selection import OURS

_EDITS = ("data", "paint", "name", "scale", "translate", "rotate", "affine", "units", "axis_labels")


class LayerWatcher(QObject):
    listed = Signal()
    """Layers were added, removed or renamed."""
    edited = Signal(object)
    """This layer's content or place has changed."""
    selected = Signal()
    """Another layer, or another shape, is selected."""

    def __init__(self, viewer: Any, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self._view: Any = None
        self._closed = False
        # Later, so that an image and its labels that are opened together are seen together.
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self.listed)
        viewer.layers.events.inserted.connect(self._inserted)
        viewer.layers.events.removed.connect(self._removed)
        viewer.layers.selection.events.active.connect(self._selected)
        for layer in viewer.layers:
            self._watch(layer)

    def close(self) -> None:
        """napari holds its listeners weakly, but a closed dock may linger."""
        self._closed = True
        self._soon.stop()

    def _watch(self, layer: Any) -> None:
        for name in _EDITS:
            if hasattr(layer.events, name):
                getattr(layer.events, name).connect(self._edited)
        if isinstance(layer, Labels):
            layer.events.set_data.connect(self._redrawn)
        if isinstance(layer, Shapes):
            layer.events.highlight.connect(self._selected)

    def _inserted(self, event: Any) -> None:
        if not self._closed and OURS not in event.value.metadata:
            self._watch(event.value)
            self._soon.start()

    def _removed(self, event: Any) -> None:
        if not self._closed:
            self._soon.start()

    def _selected(self, event: Any) -> None:
        if not self._closed:
            self.selected.emit()

    def _edited(self, event: Any) -> None:
        under_way = str(getattr(event, "action", "")).endswith("ing")  # a shape being dragged
        if self._closed or under_way:
            return
        if event.type == "name":
            self._soon.start()
        self.edited.emit(event.source)

    def _redrawn(self, event: Any) -> None:
        """Undo has no event of its own. It shows as a redraw although the view is the same."""
        dims = self._viewer.dims
        before, self._view = self._view, (dims.point, dims.order, dims.ndisplay)
        if before in (None, self._view) and event.source.editable:
            self._edited(event)
