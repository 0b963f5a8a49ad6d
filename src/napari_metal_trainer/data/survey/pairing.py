"""Which labels belong to which image."""

import re
from collections import defaultdict
from pathlib import Path

from napari_metal_trainer.core.words import count_text
from napari_metal_trainer.data.io.folders import plain_stem
from napari_metal_trainer.data.io.inputs import is_folder_source, listed
from napari_metal_trainer.data.io.sources import Source
from napari_metal_trainer.data.notes import Notes, names_text

SourcePair = tuple[int, Source, Source]
"""An image's position among the images, the image, and its labels."""


def _affix(words: str) -> re.Pattern[str]:
    return re.compile(rf"^({words})([-_. ]+|(?=\d))|([-_. ]+|(?<=\d))({words})$|^({words})$")


_MASK = _affix("(cp_)?masks?|labels?|lbl|seg|segmentation|gt")
_IMAGE = _affix("images?|img|raw")


def pair_up(
    images: list[Source], labels: list[Source], files_are_planes: bool, notes: Notes
) -> list[SourcePair]:
    """Folders pair by name. Lists pair in order, unless their files' names say otherwise."""
    from_folders = not files_are_planes and any(map(is_folder_source, images + labels))
    images, labels = listed(images, files_are_planes), listed(labels, files_are_planes)
    if all(isinstance(source.data, Path) for source in images + labels):
        if from_folders:
            return _by_name(*_told_apart(images, labels), notes)
        if len(pairs := _by_name(images, labels, Notes())) == len(images) == len(labels):
            return pairs
    if len(images) != len(labels):
        notes.add(
            "error",
            "unpaired",
            f"There are labels for {count_text(len(labels), 'image')}, but "
            f"{count_text(len(images), 'image')}. Give one set of labels for each image.",
        )
        return []
    return [(i, *pair) for i, pair in enumerate(zip(images, labels, strict=True))]


def _told_apart(images: list[Source], labels: list[Source]) -> tuple[list[Source], list[Source]]:
    """Where images and masks share a folder, a mask is a file that is named like one."""
    shared = {source.data for source in images} & {source.data for source in labels}
    masks = {path for path in shared if _MASK.search(plain_stem(path.name))}
    return (
        [source for source in images if source.data not in masks],
        [source for source in labels if source.data in masks or source.data not in shared],
    )


def _by_name(images: list[Source], labels: list[Source], notes: Notes) -> list[SourcePair]:
    exact, loose = defaultdict(list), defaultdict(list)
    for position, image in enumerate(images):
        exact[stem := plain_stem(image.data.name)].append(position)
        loose[_IMAGE.sub("", stem)].append(position)
    claims: dict[int, list[Source]] = defaultdict(list)
    spare, unclear = [], []
    for mask in labels:
        bare = _MASK.sub("", stem := plain_stem(mask.data.name))
        owners = exact.get(stem) or exact.get(bare) or loose.get(bare) or []
        for owner in owners:
            claims[owner].append(mask)
        if not owners:
            spare.append(mask)
        elif len(owners) > 1:
            unclear += [mask, *(images[owner] for owner in owners)]
    for owner, masks in claims.items():
        unclear += [images[owner], *masks] if len(masks) > 1 else []
    lonely = [image for position, image in enumerate(images) if position not in claims]
    _report(notes, bool(claims), lonely, spare, unclear)
    return [] if unclear else [(i, images[i], claims[i][0]) for i in sorted(claims)]


def _report(
    notes: Notes, any_pair: bool, lonely: list[Source], spare: list[Source], unclear: list[Source]
) -> None:
    def names(sources: list[Source]) -> str:
        return names_text(source.data.name for source in sources) or "none"

    if unclear:
        notes.add(
            "error",
            "ambiguous_pair",
            f"It is not clear which of these files belong together: {names(unclear)}. "
            "Keep one image and one mask of each name.",
        )
    if not any_pair:
        notes.add(
            "error",
            "unpaired",
            f"No image has a mask of the same name. Images: {names(lonely)}. Masks: "
            f"{names(spare)}. Name each mask like its image, as in a.tif and a_mask.tif.",
        )
        return
    if lonely:
        notes.add("warning", "image_without_mask", f"Left out for lack of a mask: {names(lonely)}.")
    if spare:
        notes.add(
            "warning", "mask_without_image", f"Left out for lack of an image: {names(spare)}."
        )
