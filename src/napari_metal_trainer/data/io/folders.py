"""Which files of a folder are images."""

import re
import unicodedata
from pathlib import Path

from napari_metal_trainer.core.errors import InputError

TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".lsm", ".stk")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp")
SUFFIXES = (*TIFF_SUFFIXES, *PICTURE_SUFFIXES, ".zarr", ".nd2", ".lif", ".czi", ".npy")
FORMATS = "TIFF, OME-Zarr, ND2, LIF, CZI, PNG, JPEG or NPY"
MAX_FILES = 100_000


def is_zarr(path: Path) -> bool:
    return any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_folder(path: Path) -> bool:
    """A Zarr is one image, although the file system calls it a folder."""
    return path.is_dir() and not is_zarr(path)


def list_image_files(folder: Path | str) -> list[Path]:
    """The images directly in a folder, in the order people count: 2 before 10."""
    folder = Path(folder).expanduser()
    try:
        visible = [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError as error:
        raise InputError(f"The folder {folder} cannot be opened: {error.strerror}.") from error
    files = [path for path in visible if path.suffix.lower() in SUFFIXES]
    if len(files) > MAX_FILES:
        raise InputError(f"{folder} holds more than {MAX_FILES:,} images. Use a part of them.")
    files = [path for path in files if not is_folder(path)]
    if not files:
        inner = sorted(path.name for path in visible if path.is_dir())
        advice = f" Choose a folder inside it, such as {inner[0]}." if inner else ""
        raise InputError(f"{folder} holds no images ({FORMATS}).{advice}")
    return sorted(files, key=lambda path: (_counting_order(plain_stem(path.name)), path.name))


def plain_stem(name: str) -> str:
    """Without extension or letter case, and with accents spelt one way: macOS has two."""
    name = unicodedata.normalize("NFKC", name).casefold()
    stem, dot, suffix = name.rpartition(".")
    return stem.removesuffix(".ome") if dot + suffix in SUFFIXES else name


def _counting_order(name: str) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", name))]
