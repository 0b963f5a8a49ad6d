"""Batches as a pure function of the seed and the step, made ahead of time."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count

import numpy as np
from threadpoolctl import threadpool_limits

from napari_metal_trainer.core.base import Shape
from napari_metal_trainer.core.jobs.workload import PREFETCHED_BATCHES, validation_batches
from napari_metal_trainer.core.plan import Plan
from napari_metal_trainer.engine.backends.base import Batch
from napari_metal_trainer.engine.methods.base import Method

WEIGHTS, TRAINING, HELD_OUT = range(3)


def random_stream(plan: Plan, purpose: int, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([plan.seed, purpose, index])


def training_batch(method: Method, plan: Plan, patch: Shape, step: int) -> Batch:
    return method.batch("training", random_stream(plan, TRAINING, step), patch, plan.batch)


def training_batches(method: Method, plan: Plan, patch: Shape, first: int) -> Iterator[Batch]:
    # One OpenMP thread here: stardist holds the GIL while it waits for the others.
    with ThreadPoolExecutor(1, initializer=lambda: threadpool_limits(1, "openmp")) as pool:
        ahead: deque[Future[Batch]] = deque()
        for step in count(first):
            ahead.append(pool.submit(training_batch, method, plan, patch, step))
            if len(ahead) > PREFETCHED_BATCHES:
                yield ahead.popleft().result()


def held_out_batches(method: Method, plan: Plan, patch: Shape) -> list[Batch]:
    def draw(index: int) -> Batch:
        return method.batch("held_out", random_stream(plan, HELD_OUT, index), patch, plan.batch)

    first = draw(0)
    return [first, *map(draw, range(1, validation_batches(sum(a.nbytes for a in first))))]
