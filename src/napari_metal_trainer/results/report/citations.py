"""The papers behind a run, as the libraries themselves cite them."""

from dataclasses import dataclass

from napari_metal_trainer.core.run.record import RunRecord


@dataclass(frozen=True)
class Citation:
    short: str
    text: str
    doi: str


STARDIST = Citation(
    "Schmidt et al., 2018",
    "Schmidt U, Weigert M, Broaddus C, Myers G (2018). Cell Detection with Star-Convex Polygons. "
    "MICCAI 2018, Part II, 265–273.",
    "10.1007/978-3-030-00934-2_30",
)
STARDIST_3D = Citation(
    "Weigert et al., 2020",
    "Weigert M, Schmidt U, Haase R, Sugawara K, Myers G (2020). Star-convex Polyhedra for 3D "
    "Object Detection and Segmentation in Microscopy. WACV 2020.",
    "10.1109/WACV45572.2020.9093435",
)
N2V = Citation(
    "Krull et al., 2019",
    "Krull A, Buchholz T-O, Jug F (2019). Noise2Void - Learning Denoising from Single Noisy "
    "Images. CVPR 2019, 2129–2137.",
    "10.48550/arXiv.1811.10980",
)
N2V2 = Citation(
    "Höck et al., 2022",
    "Höck E, Buchholz T-O, Brachmann A, Jug F, Freytag A (2022). N2V2 - Fixing Noise2Void "
    "Checkerboard Artifacts with Modified Sampling Strategies and a Tweaked Network Architecture. "
    "arXiv:2211.08512.",
    "10.48550/arXiv.2211.08512",
)
STRUCT_N2V = Citation(
    "Broaddus et al., 2020",
    "Broaddus C, Krull A, Weigert M, Schmidt U, Myers G (2020). Removing Structured Noise with "
    "Self-Supervised Blind-Spot Networks. ISBI 2020, 159–163.",
    "10.1109/ISBI45749.2020.9098336",
)


def citations(record: RunRecord) -> list[Citation]:
    network, spots = record.plan.network, record.plan.blind_spots
    if network.method == "stardist":
        return [STARDIST, STARDIST_3D] if network.ndim == 3 else [STARDIST]
    assert spots is not None
    is_n2v2 = network.skip_top or network.blur_pool or spots.replacement == "median"
    return [N2V, *[N2V2] * is_n2v2, *[STRUCT_N2V] * (spots.struct_axis is not None)]
