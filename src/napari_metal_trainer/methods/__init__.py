"""The methods. Other code asks a method for what it needs, and never which one it is."""

from pathlib import Path

from napari_metal_trainer.methods.base import Method
from napari_metal_trainer.methods.n2v.spec import Noise2Void
from napari_metal_trainer.methods.stardist.spec import StarDist

METHODS: dict[str, Method] = {"stardist": StarDist(), "n2v": Noise2Void()}
STARTERS = Path(__file__).parent / "stardist" / "starters"
"""Model folders that have seen simulated nuclei only; benchmarks/make_starters.py makes them."""
