"""How a run goes on from its record, perhaps on another machine."""

from pydantic import ValidationError

from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.failures import Failure
from napari_metal_trainer.core.hardware import Hardware
from napari_metal_trainer.core.plan import Attempt
from napari_metal_trainer.core.run.record import RunRecord
from napari_metal_trainer.core.settings import MAX_MINUTES
from napari_metal_trainer.planning.planner import GPU_FULL
from napari_metal_trainer.planning.speed import best_layout
from napari_metal_trainer.supervisor.journal import Journal


def next_attempt(journal: Journal, hardware: Hardware, choice: str | None) -> Attempt:
    """Keeps what earlier fallbacks have learnt, unless the user now names a device."""
    if choice is not None:
        try:
            settings = journal.record.settings.replace(device=choice)
        except ValidationError:
            raise InputError(f"The device must be auto, cpu or gpu, not '{choice}'.") from None
        hardware.device(choice)
        journal.update(settings=settings)
    record = journal.record
    settings, last = record.settings, record.attempts[-1] if record.attempts else None
    device = hardware.device("cpu" if choice is None and _gave_up_gpu(record) else settings.device)
    sizes = last or record.plan
    return Attempt(
        device=device,
        layout=best_layout(device, hardware.onednn)[0]
        if settings.layout == "auto"
        else settings.layout,
        threads=settings.threads or hardware.cores,
        micro_batch=sizes.micro_batch,
        patch=sizes.patch,
        learning_rate_factor=last.learning_rate_factor if last else 1.0,
    )


def _gave_up_gpu(record: RunRecord) -> bool:
    """A stopped run may also have saved its model on the CPU, which says nothing of the GPU."""
    if not (on_gpu := [attempt for attempt in record.attempts if attempt.device == "gpu"]):
        return record.settings.device == "auto" and any(
            finding.code == GPU_FULL for finding in record.plan.findings
        )
    failed = (failure := on_gpu[-1].failure) is not None and failure.kind != "interrupted"
    return failed and record.settings.allow_cpu_fallback and record.attempts[-1].device == "cpu"


def note_interruption(journal: Journal) -> None:
    """`running`, although the lock was free: the power failed, or napari was killed."""
    record = journal.record
    if record.status == "running" and record.attempts[-1].failure is None:
        message = f"The run was interrupted. Continued from step {record.step}."
        journal.fail_attempt(Failure(kind="interrupted", message=message))


def extend(journal: Journal, minutes: float) -> None:
    """Add to the time budget. The schedule moves back to the same share of the longer run."""
    if not 0 < minutes <= MAX_MINUTES:
        raise InputError(f"The extra time must be above 0 and at most {MAX_MINUTES} minutes.")
    record = journal.record
    spent = record.seconds / 60
    # What a run left over by finishing early is not owed to it.
    budget = 0 if record.status == "finished" else record.plan.minutes or 0
    total = max(budget, spent) + minutes
    journal.update(
        plan=record.plan.replace(minutes=total, steps=None),
        fraction=min(record.fraction, spent / total),
        status="stopped" if record.status == "finished" else record.status,
    )
