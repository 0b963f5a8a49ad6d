"""The method, and the Start, Time and Device rows."""

from functools import partial
from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_metal_trainer.api.history import RunEntry, denoiser_options
from napari_metal_trainer.core.fields import about
from napari_metal_trainer.core.hardware import Hardware
from napari_metal_trainer.core.settings import STARTER, StarDistSettings
from napari_metal_trainer.methods import METHODS
from napari_metal_trainer.widget.ui.controls import ask_for_path, button, row
from napari_metal_trainer.widget.ui.draft import Draft
from napari_metal_trainer.widget.ui.forms import Option, Selector

_TIMES = {
    1: "About 1 minute",
    2: "About 2 minutes",
    5: "About 5 minutes",
    10: "About 10 minutes",
    30: "About 30 minutes",
    60: "About 1 hour",
    180: "About 3 hours",
    480: "About 8 hours: overnight",
}
MOST_LISTED = 12


class Options:
    def __init__(self, draft: Draft, parent: QWidget) -> None:
        self._draft, self._parent = draft, parent
        self.methods = {
            name: button(method.task, method.help, partial(draft.set_method, name))
            for name, method in METHODS.items()
        }
        for each in self.methods.values():
            each.setCheckable(True)
            each.setProperty("segment", True)
        self.method_row = row(*self.methods.values())
        self.start = Selector(
            "Train a new model, or improve one that already knows similar images.",
            self.choose_start,
        )
        self._start_is_chosen = False
        self.denoiser = Selector(
            about(StarDistSettings)["denoiser"].help, lambda path: draft.change(denoiser=path)
        )
        self.start_folder = button(
            "Folder…", "Start from a run folder, or any StarDist or N2V model folder.", self._browse
        )
        self.time = Selector(
            "The network is sized to suit this time. More time gives a better model.",
            lambda minutes: draft.change(minutes=minutes),
        )
        self.device = Selector(
            "Auto tries the GPU, and takes it if it computes correctly and is the faster.",
            lambda choice: draft.change(device=choice),
        )

    def choose_start(self, path: Path | None) -> None:
        self._start_is_chosen = True
        self._draft.change(start_from=path)

    def follow_channels(self, channels: int) -> bool:
        """Until the user chooses, one channel begins with the starter. Whether that is a change."""
        start, wanted = self._draft.get("start_from"), Path(STARTER) if channels == 1 else None
        free = self._draft.needs_labels and not self._start_is_chosen
        if changes := free and start != wanted and start in (None, Path(STARTER)):
            self._draft.change(start_from=wanted)
        return changes

    def show(self, hardware: Hardware | None, earlier: list[RunEntry]) -> None:
        for method, each in self.methods.items():
            each.setChecked(method == self._draft.method)
        self._show_start(earlier)
        self._show_time()
        gpus = hardware.gpus if hardware else ()
        auto = f"Auto: {gpus[0].name if gpus else 'CPU'}" if hardware else "Auto"
        devices = [(auto, None), *((gpu.name, gpu.choice) for gpu in gpus), ("CPU", "cpu")]
        self.device.offer(devices, self._draft.get("device"))

    def _show_start(self, earlier: list[RunEntry]) -> None:
        models = [
            (r.title, r.path) for r in earlier if r.has_model and r.method == self._draft.method
        ]
        options: list[Option] = [("A new model", None), *models[:MOST_LISTED]]
        if self._draft.needs_labels:
            options.insert(0, ("The starter", Path(STARTER)))
        self.denoiser.offer(denoiser_options(earlier, "No"), self._draft.get("denoiser"))
        chosen = self._draft.get("start_from")
        if chosen not in [path for _, path in options]:
            options.append((Path(chosen).name, chosen))
        self.start.offer(options, chosen)

    def _show_time(self) -> None:
        options: list[Option] = [(text, minutes) for minutes, text in _TIMES.items()]
        minutes = self._draft.minutes
        if minutes is None:
            options.append((f"{self._draft.get('steps')} steps", None))
        elif minutes not in _TIMES:
            text = f"{minutes:g}" if isinstance(minutes, float) else str(minutes)
            options.append((f"About {text} {'minute' if text == '1' else 'minutes'}", minutes))
        self.time.offer(options, minutes)

    def _browse(self) -> None:
        if path := ask_for_path(self._parent, "Choose a run or model folder", "folder"):
            self.choose_start(path)
