"""The next step, in words."""

from dataclasses import dataclass
from typing import Literal

from napari_metal_trainer.core.findings import Finding
from napari_metal_trainer.core.plan import Plan
from napari_metal_trainer.core.words import count_text, duration_text
from napari_metal_trainer.widget.ui.controls import Level
from napari_metal_trainer.widget.viewer.selection import Selection

Action = Literal["sample", "new_labels"]
_STILL_PAINTING = {"no_objects", "too_few_objects"}

_OPEN = "Open an image (drag it into napari) or choose a folder of images."
_WITH_LABELS = "You will label some nuclei, and the model learns to find the rest."
_WITHOUT_LABELS = "The noisy images are all it takes: no clean ones are needed."
_PAINT = (
    "Give each nucleus a number of its own, in every plane that it reaches; the Label tab does "
    "that with clicks. If only a part of the image is labelled, press Add box and drag around it."
)


@dataclass(frozen=True)
class Situation:
    needs_labels: bool
    selection: Selection
    engine_missing: bool = False
    problem: str = ""
    findings: tuple[Finding, ...] = ()
    plan: Plan | None = None
    checked: float = 0.0


@dataclass(frozen=True)
class Guide:
    text: str
    level: Level = "info"
    action: Action | None = None
    ready: bool = False


def guide(now: Situation) -> Guide:
    selection = now.selection
    if not selection.images:
        return Guide(
            f"{_OPEN} {_WITH_LABELS if now.needs_labels else _WITHOUT_LABELS}", action="sample"
        )
    if now.problem:
        return Guide(now.problem, "error")
    if now.needs_labels and not selection.has_labels:
        return _ask_for_labels(selection)
    if errors := [finding for finding in worth_listing(now) if finding.level == "error"]:
        problems = "the problem" if len(errors) == 1 else f"the {len(errors)} problems"
        return Guide(f"To train, first put right {problems} marked in red.")
    if any(finding.code in _STILL_PAINTING for finding in now.findings):
        return Guide(_PAINT)
    if now.plan is None:
        return Guide(
            f"Checking the images… {now.checked:.0%}" if now.checked else "Checking the images…"
        )
    if now.engine_missing:
        return Guide("The data is ready. To train, first set up the engine, above.")
    return _ready(now.plan, now.findings)


def worth_listing(now: Situation) -> list[Finding]:
    """Having no labels yet, or few in a layer, is a step on the way and not a fault."""
    findings = [finding for finding in now.findings if finding.code != "no_labels"]
    if not (now.selection.pairs and any(finding.code in _STILL_PAINTING for finding in findings)):
        return findings
    return [
        finding.replace(level="note") if finding.code in _STILL_PAINTING else finding
        for finding in findings
        if finding.code not in ("empty_labels", "unlabelled_objects")
    ]


def _ask_for_labels(selection: Selection) -> Guide:
    if selection.image_path:
        return Guide("Choose the folder with the labels. It may be the images' own folder.")
    name = next(pair.images[0].name for pair in selection.pairs if pair.labels is None)
    text = (
        "The model learns from nuclei that you label. "
        f"Choose the labels of {name}, or start labelling."
    )
    return Guide(text, action="new_labels")


def _ready(plan: Plan, findings: tuple[Finding, ...]) -> Guide:
    length = (
        f"about {duration_text(60 * plan.minutes)}"
        if plan.minutes
        else count_text(plan.steps or 0, "step")
    )
    if any(finding.level == "warning" for finding in findings):
        return Guide(f"Ready to train for {length}, but read the warnings first.", ready=True)
    text = f"Ready to train for {length}. You can stop at any time and keep the best model so far."
    return Guide(text, "success", ready=True)
