"""A run folder, as users see it."""

import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from napari_metal_trainer.api.notebook.summary import run_html
from napari_metal_trainer.core.base import Array
from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.events import Event, Listener
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.core.run.record import RunRecord, Status
from napari_metal_trainer.core.run.scores import Scores
from napari_metal_trainer.core.settings import Region
from napari_metal_trainer.supervisor.journal import is_in_use

if TYPE_CHECKING:
    from napari_metal_trainer.results.report.page import Review


class Run:
    """A training run on disk. Every property reads its present state."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._folder = RunFolder(self.path)
        self._folder.read_record()

    def __repr__(self) -> str:
        return f"<Run {self.path} ({self.status})>"

    def _repr_html_(self) -> str:
        return run_html(self._folder, self.status)

    @property
    def record(self) -> RunRecord:
        """All of `run.json`: settings, plan, attempts and versions."""
        return self._folder.read_record()

    @property
    def status(self) -> Status | Literal["interrupted"]:
        in_use = is_in_use(self._folder)  # first, or a run that ends just now looks interrupted
        status = self.record.status
        return "interrupted" if status == "running" and not in_use else status

    @property
    def scores(self) -> Scores | None:
        return self.record.scores

    @property
    def has_model(self) -> bool:
        return self._folder.model.is_dir()

    @property
    def model_path(self) -> Path:
        """An ordinary StarDist or N2V model folder."""
        if not self.has_model:
            raise InputError(f"The run {self.path} has no model yet. Resume it first.")
        return self._folder.model

    def predict(self, image: Any, **options: Any) -> Array:
        """The labels or the denoised image for an array, a layer or a file, in its own axes.

        Labels have no channel axis. Options: `axes`, `channels`, `voxel_size_um`, `rescale`,
        `threshold`, `device`, `layout`, `memory_limit_gb`, `on_event`, `stop` and the others in
        docs/apply.md.
        """
        from napari_metal_trainer.api.predict import predict_image

        return predict_image(self, image, **options)

    def events(self) -> list[Event]:
        return self._folder.read_events()

    def review(self, *, threshold: float | None = None, truth: Any = None) -> "Review":
        """How good the model is on the held-out data. Starts no engine.

        StarDist: `threshold` is saved as the model's probability threshold.
        Noise2Void: `truth`, the same images without noise, adds PSNR and SSIM.
        """
        from napari_metal_trainer.api.review import review

        return review(self, threshold, truth)

    def correct(
        self,
        image: Any,
        labels: Any,
        region: Region,
        *,
        on_event: Listener | None = None,
        stop: threading.Event | None = None,
    ) -> Array:
        """A copy of `labels` with the nuclei added that the model finds in `region` of `image`.

        Nothing that is labelled already changes. Warns if they reach into the held-out data.
        """
        from napari_metal_trainer.api.correct import correct

        return correct(self, image, labels, region, on_event, stop)

    def report(self, *, truth: Any = None) -> Path:
        """Write `report.html` afresh, and return its path."""
        from napari_metal_trainer.api.review import report

        return report(self, truth)

    def export(
        self,
        out: str | os.PathLike[str],
        *,
        name: str | None = None,
        authors: str | Sequence[str] = (),
        license: str | None = None,
        on_event: Listener | None = None,
        stop: threading.Event | None = None,
    ) -> Path:
        """Write a bioimage.io package if `out` ends in .zip, and else a plain model folder.

        `name`, `authors` and `license`, an SPDX identifier, describe a package.
        """
        from napari_metal_trainer.api.export import export

        return export(self, out, name, authors, license, on_event, stop)
