"""Makes a starter from simulated nuclei alone, with the product's own training loop.

    python benchmarks/make_starters.py 3 WORK_FOLDER [--steps N] [--volumes N]

WORK_FOLDER/starter3d is then the folder to put into methods/stardist/starters. The 3D starter
wants a GPU, 15 GB of disk and, to keep its data there, 90 GB of memory.
"""

import argparse
import shutil
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np

import napari_metal_trainer as nmt
from napari_metal_trainer.core.model.card import CARD_FILE, THRESHOLDS_FILE, ModelCard
from napari_metal_trainer.core.model.normalisation import Percentiles, Scaling
from napari_metal_trainer.core.run.dataset import Block, DataFacts, Dataset, SampleInfo
from napari_metal_trainer.core.run.folder import DATASET_FILE, RunFolder
from napari_metal_trainer.core.run.record import RunRecord
from napari_metal_trainer.core.run.scores import Thresholds
from napari_metal_trainer.data.simulation.variety import any_nuclei
from napari_metal_trainer.methods import METHODS
from napari_metal_trainer.planning.planner import make_plan
from napari_metal_trainer.supervisor.machine.hardware import measure_hardware, probe

WIDTH = {2: 20, 3: 14}
SHAPE = {2: (320, 320), 3: (96, 96, 96)}
VOLUMES = {2: 5000, 3: 2000}
THRESHOLD = {2: 0.6, 3: 0.75}
RECIPE = {
    2: {"steps": 6_000, "batch": 16, "patch": (128, 128), "depth": 3},
    3: {"steps": 21_000, "batch": 12, "patch": (48, 48, 48), "depth": 2, "anisotropy": (1, 1, 1)},
}
HELD_OUT = 6


def simulate(data: Path, ndim: int, number: int) -> Block:
    image, labels = any_nuclei(number, SHAPE[ndim], WIDTH[ndim])
    block = Block(
        role="held_out" if number < HELD_OUT else "training",
        sample=number,
        origin=(0,) * ndim,
        shape=SHAPE[ndim],
        scaling=Scaling(offset=[0], scale=[1]),
        image=f"{number}_image.npy",
        labels=f"{number}_labels.npy",
    )
    np.save(data / block.image, image[..., None])
    np.save(data / block.labels, labels)
    return block


def stage(folder: RunFolder, ndim: int, volumes: int) -> DataFacts:
    """Directly, since `train` reads only so much of a user's data."""
    folder.data.mkdir(parents=True)
    with ProcessPoolExecutor() as pool:
        blocks = list(pool.map(partial(simulate, folder.data, ndim), range(volumes), chunksize=4))
    shape, extent = SHAPE[ndim], [WIDTH[ndim]] * ndim
    facts = DataFacts(
        ndim=ndim,
        channels=1,
        training_shapes=[shape] * (volumes - HELD_OUT),
        held_out_shapes=[shape] * HELD_OUT,
        staged_bytes=8 * volumes * int(np.prod(shape)),
        median_extent=extent,
        large_extent=np.multiply(extent, 1.5).tolist(),
    )
    Dataset(
        facts=facts,
        normalisation=Percentiles(),
        samples=[SampleInfo(name=f"simulated {n}", source=n, shape=shape) for n in range(volumes)],
        blocks=blocks,
        channels=[0],
        source_channels=1,
    ).save(folder.data / DATASET_FILE)
    return facts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ndim", type=int, choices=WIDTH)
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--volumes", type=int)
    args = parser.parse_args()
    ndim, folder = args.ndim, RunFolder(args.work.absolute() / f"run{args.ndim}d")
    settings = nmt.StarDistSettings(
        **RECIPE[ndim], grid=(2,) * ndim, filters=16, learning_rate=3e-3, warp=False
    )
    settings = settings.replace(steps=args.steps or settings.steps)
    facts = stage(folder, ndim, args.volumes or VOLUMES[ndim])
    plan = make_plan(METHODS["stardist"].recipe, settings, facts, measure_hardware(probe()))
    created = datetime.now().astimezone().isoformat(timespec="seconds")
    RunRecord(created=created, settings=settings, plan=plan, versions={}).save(folder.record_file)

    starter = shutil.copytree(nmt.resume(folder.path).model_path, args.work / f"starter{ndim}d")
    Thresholds(prob=THRESHOLD[ndim]).save(starter / THRESHOLDS_FILE)
    card = ModelCard.of(starter).replace(nucleus_width=WIDTH[ndim], large_extent=None)
    card.save(starter / CARD_FILE)


if __name__ == "__main__":
    main()
