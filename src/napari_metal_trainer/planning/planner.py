"""From settings and facts about the data and the machine to a plan."""

from collections.abc import Iterator

from napari_metal_trainer.core.findings import Finding, Fix
from napari_metal_trainer.core.hardware import Hardware
from napari_metal_trainer.core.model.layers import step_flops
from napari_metal_trainer.core.model.networks import Network
from napari_metal_trainer.core.plan import Attempt, Plan
from napari_metal_trainer.core.run.dataset import DataFacts
from napari_metal_trainer.core.settings import DEFAULT_MINUTES, Settings
from napari_metal_trainer.core.words import shape_text, size_text
from napari_metal_trainer.planning import fitting, speed
from napari_metal_trainer.planning.memory import Workload, weight_bytes
from napari_metal_trainer.planning.recipe import (
    ENOUGH_STEPS,
    GROWTH,
    Growth,
    MakeRecipe,
    Planning,
    Recipe,
)

GPU_FULL = "gpu_full"
SPARE_DISK = 100 * 10**6  # logs, previews and held-out results
WEIGHT_COPIES_ON_DISK = 14  # three checkpoints of four copies each, and two model folders


def make_plan(
    recipe: MakeRecipe,
    settings: Settings,
    facts: DataFacts,
    hardware: Hardware,
    start: Network | None = None,
) -> Plan:
    """The largest recipe that fits and leaves time for enough steps. `start` is fine-tuned."""
    plan = _largest(recipe, settings, facts, hardware, start)
    may_move = plan.device.is_gpu and settings.device == "auto" and settings.allow_cpu_fallback
    if may_move and any(finding.code == "cannot_fit" for finding in plan.findings):
        on_cpu = _largest(recipe, settings, facts, hardware.replace(gpus=()), start)
        if on_cpu.fits:
            message = "Too little of the GPU's memory is free, so this trains on the CPU."
            note = Finding(level="note", code=GPU_FULL, message=message)
            return on_cpu.replace(findings=(note, *on_cpu.findings))
    return plan


def _largest(
    recipe: MakeRecipe,
    settings: Settings,
    facts: DataFacts,
    hardware: Hardware,
    start: Network | None,
) -> Plan:
    def grown(growth: Growth) -> Plan:
        choices = Planning(settings, facts, growth)
        if start is not None:
            choices.inherit(start)
        return _Planner(settings, hardware, choices, recipe(settings, start, choices)).plan()

    plans = map(grown, GROWTH)
    plan = next(plans)
    for larger in plans if plan.minutes else ():
        seconds = 60 * (larger.minutes or 0)
        if not larger.fits or seconds / larger.step_seconds < ENOUGH_STEPS:
            break
        plan = larger
    return plan


class _Planner:
    def __init__(
        self, settings: Settings, hardware: Hardware, choices: Planning, recipe: Recipe
    ) -> None:
        self._settings = settings
        self._facts = choices.facts
        self._hardware = hardware
        self._choices = choices
        self._recipe = recipe

    def plan(self) -> Plan:
        settings, recipe, hardware = self._settings, self._recipe, self._hardware
        workload = self._fit(self._wanted())
        attempt = workload.attempt
        memory = fitting.estimate(workload, hardware, settings.memory_limit_gb)
        flops = step_flops(recipe.network, attempt.patch, recipe.batch)
        problems = [*self._memory_findings(workload), *self._disk_findings()]
        return Plan(
            network=recipe.network,
            patch=attempt.patch,
            smallest_patch=recipe.smallest_patch,
            batch=recipe.batch,
            micro_batch=attempt.micro_batch,
            optimiser=recipe.optimiser,
            learning_rate=recipe.learning_rate,
            minutes=None if settings.steps else settings.minutes or DEFAULT_MINUTES,
            steps=settings.steps,
            seed=settings.seed,
            blind_spots=recipe.blind_spots,
            device=attempt.device,
            layout=attempt.layout,
            threads=attempt.threads,
            step_seconds=speed.step_seconds(flops, attempt.device, hardware, attempt.threads),
            memory=memory,
            peak_memory_bytes=memory.peak,
            fits=not problems,
            choices=tuple(self._choices.made.values()),
            findings=(*problems, *self._choices.findings),
        )

    def _wanted(self) -> Workload:
        choices, recipe, hardware = self._choices, self._recipe, self._hardware
        device = hardware.device(self._settings.device)
        micro_batch = choices.choose("micro_batch", recipe.batch, "The whole batch at once.")
        attempt = Attempt(
            device=device,
            layout=choices.choose("layout", *speed.best_layout(device, hardware.onednn)),
            threads=choices.choose("threads", hardware.cores, "One for each available core."),
            micro_batch=min(micro_batch, recipe.batch),
            patch=recipe.patch,
        )
        return Workload(recipe.network, self._facts, recipe.batch, attempt, hardware)

    def _first_fitting(self, workload: Workload, keep_own: bool) -> Workload | None:
        free = {n: not (keep_own and self._choices.is_own(n)) for n in ("micro_batch", "patch")}
        candidates = fitting.shrinking(workload, self._recipe.smallest_patch, **free)
        return next(filter(self._fits, candidates), None)

    def _fits(self, workload: Workload) -> bool:
        return fitting.fits(workload, self._hardware, self._settings.memory_limit_gb)

    def _fit(self, wanted: Workload) -> Workload:
        fitted = self._first_fitting(wanted, keep_own=True)
        if fitted is None or fitted == wanted:
            return wanted
        attempt, why = fitted.attempt, self._shortfall(wanted)
        for name in ("micro_batch", "patch"):
            if getattr(attempt, name) != getattr(wanted.attempt, name):
                self._choices.record(name, getattr(attempt, name), f"Shrunk: the full size {why}.")
        self._choices.note("shrunk", f"The full plan {why}, so it takes {_size(attempt)}.")
        return fitted

    def _shortfall(self, workload: Workload) -> str:
        memory = fitting.estimate(workload, self._hardware, self._settings.memory_limit_gb)
        if memory.peak <= memory.available:
            limit = size_text(fitting.tensor_limit(workload, self._hardware))
            return f"needs {size_text(workload.largest_tensor)} in one piece; Metal allows {limit}"
        available = size_text(memory.available)
        return f"needs {size_text(memory.peak)}, and {memory.limited_by} is {available}"

    def _memory_findings(self, workload: Workload) -> Iterator[Finding]:
        if self._fits(workload):
            return
        if fitted := self._first_fitting(workload, keep_own=False):
            attempt = fitted.attempt
            changes = {"micro_batch": attempt.micro_batch, "patch": list(attempt.patch)}
            yield Finding(
                level="warning",
                code="too_large",
                message=f"With your values training {self._shortfall(workload)}. "
                f"It fits with {_size(attempt)}.",
                fix=Fix(label="Shrink to fit", changes=changes),
            )
            return
        *_, smallest = fitting.shrinking(workload, self._recipe.smallest_patch)
        yield Finding(
            level="error",
            code="cannot_fit",
            message=f"Even with {_size(smallest.attempt)}, training {self._shortfall(smallest)}. "
            "Close other programs, allow more memory or choose fewer filters.",
        )

    def _disk_findings(self) -> Iterator[Finding]:
        weights = WEIGHT_COPIES_ON_DISK * weight_bytes(self._recipe.network)
        needed, free = self._facts.staged_bytes + weights + SPARE_DISK, self._hardware.free_disk
        if free is not None and needed > free:
            yield Finding(
                level="error",
                code="disk_full",
                message=f"The run needs {size_text(needed)} on disk, and {size_text(free)} is "
                "free. Make room, or put the run on another disk.",
            )


def _size(attempt: Attempt) -> str:
    return f"patches of {shape_text(attempt.patch)}, {attempt.micro_batch} at a time"
