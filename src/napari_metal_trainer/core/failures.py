"""The few kinds of failure that the fallback policy tells apart."""

from typing import Literal

from napari_metal_trainer.core.base import Frozen

FailureKind = Literal[
    "memory",
    "freeze",
    "device",
    "unsupported",
    "wrong_numbers",
    "diverged",
    "leak",
    "disk_full",
    "installation",
    "bad_input",
    "bug",
    "interrupted",
]


class Failure(Frozen):
    kind: FailureKind
    message: str
    """What happened, as the start of a sentence: "The GPU froze"."""
    evidence: str = ""
    """The log line or measurement behind the diagnosis."""
