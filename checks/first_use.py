"""What a new user does first. fresh_install.py runs this with the fresh environment's Python."""

import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import napari
import numpy as np
import qtpy
from npe2 import PluginManager
from qtpy.QtWidgets import QApplication, QWidget

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.data.simulated import (
    VOXEL_SIZE_UM,
    simulated_noisy_stack,
    simulated_nuclei,
)
from napari_metal_trainer.supervisor.environment import engine_ready
from napari_metal_trainer.supervisor.setup import set_up_engine


def menu_entries(menu: Any) -> Iterator[tuple[str, Any]]:
    for action in menu.actions():
        if action.menu() is None:
            yield action.text(), action
        else:
            yield from ((f"{action.text()} > {t}", a) for t, a in menu_entries(action.menu()))


def open_the_dock() -> None:
    viewer = napari.Viewer()
    name = PluginManager.instance().get_manifest("napari-metal-trainer").display_name
    entries = dict(menu_entries(viewer.window.plugins_menu))
    ours = [text for text in entries if name in text]
    assert ours, f"{name} is not among {list(entries)}"
    entries[ours[0]].trigger()
    QApplication.processEvents()
    assert any(map(is_our_dock, viewer.window.dock_widgets.values())), "the dock did not open"
    print(f"Plugins > {ours[0]} opens the dock.")
    viewer.close()


def is_our_dock(widget: QWidget) -> bool:
    return type(widget).__module__.startswith(nmt.__name__) and widget.isVisible()


def segment() -> None:
    image, labels = simulated_nuclei()
    source = nmt.Source(image, axes="ZYX", voxel_size_um=VOXEL_SIZE_UM)
    settings = nmt.StarDistSettings(steps=400, filters=8, rays=32)
    run = nmt.train(settings, source, labels, on_event=ignore)
    found = len(np.unique(run.predict(source))) - 1
    print(f"StarDist: F1 {run.scores.f1:.2f}; {found} objects for {labels.max()} nuclei.")
    assert run.status == "finished" and run.scores.f1 > 0.5 and found > labels.max() / 2


def denoise() -> None:
    noisy, truth = simulated_noisy_stack()
    source = nmt.Source(noisy, axes="ZYX")
    run = nmt.train(nmt.N2VSettings(steps=150, filters=8), source, on_event=ignore)
    left = np.std(run.predict(source) - truth) / np.std(noisy - truth)
    print(f"Noise2Void: {left:.0%} of the noise is left.")
    assert run.status == "finished" and left < 0.7


if __name__ == "__main__":
    print(f"Python {sys.version.split()[0]}, NumPy {np.__version__}, {qtpy.API_NAME}")
    assert find_spec("tensorflow") is None and not engine_ready()
    open_the_dock()
    print(f"Engine: {set_up_engine()}")
    segment()
    denoise()
