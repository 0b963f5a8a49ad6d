"""What the starter gives with no labels, with twenty nuclei and with all labels.

    python benchmarks/starter.py [none twenty all volumes] [--part train] [--model FOLDER]

Scores are F1 on the test folders, at the size and threshold that the product chose.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import real_data
import tifffile
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.measure import regionprops
from skimage.segmentation import watershed

import napari_metal_trainer as nmt
from napari_metal_trainer.core.events import ignore
from napari_metal_trainer.data.simulation.samples import RADIUS_UM, simulated_nuclei

DRAWS = 5


def new_folder(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch)) / "new"


def scores(model: object, name: str, part: str, scratch: Path) -> dict[float, float]:
    images, masks = real_data.folders(name, part)
    how = {"voxel_size_um": real_data.VOXELS_UM.get(name), "on_event": ignore}
    results = sorted(nmt.predict(model, images, out=new_folder(scratch), **how).written)
    assert len(results) == len(real_data.pairs(name, part))
    truths = [tifffile.imread(masks / result.name).astype(np.int32) for result in results]
    return real_data.f1_scores(truths, [tifffile.imread(result) for result in results])


def by_watershed(image: np.ndarray, size: np.ndarray, blur: float) -> np.ndarray:
    smooth = ndimage.gaussian_filter(image.astype(np.float32), size * blur)
    inside = smooth > threshold_otsu(smooth)
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(inside, 1 / size), size / 10)
    reach = np.ones(np.maximum(3, 2 * (size / 4).round().astype(int) + 1))
    peaks = peak_local_max(depth, footprint=reach, labels=inside, exclude_border=False)
    seeds = np.zeros(image.shape, np.int32)
    seeds[tuple(peaks.T)] = 1 + np.arange(len(peaks))
    return watershed(-depth, seeds, mask=inside)


def baseline(name: str, part: str) -> dict[float, float]:
    """It is told the nuclei's size, and its blur is the best of three on the train folder."""
    train = real_data.pairs(name, "train")
    size = np.median([o.image.shape for _, labels in train for o in regionprops(labels)], axis=0)

    def f1(pairs: list, blur: float) -> dict[float, float]:
        found = [by_watershed(image, size, blur) for image, _ in pairs]
        return real_data.f1_scores([labels for _, labels in pairs], found)

    blur = max((0.05, 0.1, 0.2), key=lambda blur: f1(train[:4], blur)[0.5])
    return f1(real_data.pairs(name, part), blur)


def box_of_twenty(labels: np.ndarray, rng: np.random.Generator) -> nmt.Region:
    """Through all planes, grown around a random nucleus until twenty lie wholly inside."""
    boxes = np.array([o.bbox for o in regionprops(labels)]).reshape(-1, 2, 3)[:, :, 1:]
    middle = rng.choice(boxes).mean(axis=0)
    reach = np.sort(np.abs(boxes - middle).max(axis=(1, 2)))[:20][-1]
    start = np.maximum(np.floor(middle - reach), 0).astype(int)
    stop = np.minimum(np.ceil(middle + reach), labels.shape[1:]).astype(int)
    return nmt.Region(start=(0, *start.tolist()), stop=(len(labels), *stop.tolist()))


def fine_tuned(name: str, draw: int | None, args: argparse.Namespace, scratch: Path) -> nmt.Run:
    settings = nmt.StarDistSettings(
        start_from=args.model, minutes=3, voxel_size_um=real_data.VOXELS_UM[name]
    )
    data: tuple = real_data.folders(name, "train")
    if draw is not None:
        rng = np.random.default_rng(draw)
        enough = [pair for pair in real_data.pairs(name, "train") if len(np.unique(pair[1])) > 20]
        image, labels = enough[rng.integers(len(enough))]
        settings = settings.replace(minutes=1, seed=draw, regions=(box_of_twenty(labels, rng),))
        data = nmt.Source(image, "ZYX"), labels
    return nmt.train(settings, *data, out=new_folder(scratch), on_event=ignore)


def volume_ratio(width: int, scratch: Path) -> float:
    """Of a model fine-tuned on one simulated stack, on another."""
    shape, voxel = (3 * width, 9 * width, 9 * width), (2 * RADIUS_UM / width,) * 3
    (image, labels), (other, truth) = (simulated_nuclei(seed, shape, voxel) for seed in (1, 2))
    settings = nmt.StarDistSettings(start_from="starter", minutes=1, axes="ZYX")
    run = nmt.train(settings, image, labels, out=new_folder(scratch), on_event=ignore)
    found, ratios = run.predict(other, axes="ZYX", on_event=ignore), []
    sizes = np.bincount(found.ravel())
    for nucleus in regionprops(truth):
        if partner := found[tuple(np.round(nucleus.centroid).astype(int))]:
            ratios.append(sizes[partner] / nucleus.area)
    return float(np.median(ratios))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["none", "twenty", "all", "volumes"])
    parser.add_argument("--part", default="test", help="train, while something is being tuned")
    parser.add_argument("--model", default="starter", help="a candidate for the 3D starter")
    parser.add_argument("--sets", nargs="+", default=["embryos", "organoids", "nuclei2d"])
    args = parser.parse_args()
    stacks = [name for name in args.sets if name in real_data.VOXELS_UM]

    def say(case: str, name: str, f1: dict[float, float]) -> None:
        print(f"{case}, {name}: {real_data.f1_text(f1)}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in args.sets if "none" in args.cases else ():
            say("no labels", name, scores(args.model, name, args.part, scratch))
            if args.model == "starter":
                say("watershed", name, baseline(name, args.part))
        for name in stacks if "twenty" in args.cases else ():
            runs = (fine_tuned(name, draw, args, scratch) for draw in range(DRAWS))
            draws = [scores(run, name, args.part, scratch) for run in runs]
            print(" ".join(f"{f1[0.5]:.2f}/{f1[0.7]:.2f}" for f1 in draws))
            say("twenty", name, {iou: np.mean([f1[iou] for f1 in draws]) for iou in (0.5, 0.7)})
        for name in stacks if "all" in args.cases else ():
            run = fine_tuned(name, None, args, scratch)
            say("all labels", name, scores(run, name, args.part, scratch))
        for width in (8, 14, 30) if "volumes" in args.cases else ():
            print(f"{width} voxels wide: {volume_ratio(width, scratch):.1%} of the true volume")


if __name__ == "__main__":
    main()
