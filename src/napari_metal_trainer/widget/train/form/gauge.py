"""The memory that a plan needs, against what there is."""

from qtpy.QtWidgets import QProgressBar

from napari_metal_trainer.core.plan import MemoryEstimate
from napari_metal_trainer.core.words import size_text
from napari_metal_trainer.widget.ui.controls import BAR_STEPS, Message, button, restyle, tip

_TOOLTIP = "The most memory that training will need, estimated before it starts."


class MemoryGauge:
    def __init__(self) -> None:
        self.bar = QProgressBar()
        self.bar.setRange(0, BAR_STEPS)
        self.bar.setToolTip(tip(_TOOLTIP))
        self.breakdown = Message(level="hint")
        self.details = button("Details", "Show what the memory is needed for.", self._draw)
        self.details.setCheckable(True)
        self.show(None)

    def show(self, memory: MemoryEstimate | None) -> None:
        self._memory = memory
        self._draw()

    def _draw(self) -> None:
        memory = self._memory
        share = memory.peak / max(memory.available, 1) if memory else 0
        self.bar.setValue(round(min(share, 1) * BAR_STEPS))
        self.bar.setFormat(
            f"{size_text(memory.peak)} of {size_text(memory.available)}" if memory else ""
        )
        restyle(self.bar, "over", share > 1)
        self.details.setEnabled(memory is not None)
        self.breakdown.say(_breakdown(memory) if memory and self.details.isChecked() else "")


def _breakdown(memory: MemoryEstimate) -> str:
    parts = sorted(memory.parts.items(), key=lambda part: -part[1])
    lines = [f"{size_text(size)}\t{name}" for name, size in parts if size >= 500_000]
    return "\n".join([*lines, f"The limit is {memory.limited_by}."])
