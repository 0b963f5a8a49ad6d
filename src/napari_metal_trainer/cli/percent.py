"""`Progress` events on standard error: a bar on a terminal, a line per stage in a log."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from napari_metal_trainer.core.events import Event, Listener, Progress


@contextmanager
def percent_bar() -> Iterator[Listener]:
    stage = ""
    layout = "{percentage:3.0f}% |{bar:20}| {elapsed} {desc}"
    with tqdm(total=100, bar_format=layout, leave=False, disable=None) as bar:

        def show(event: Event) -> None:
            nonlocal stage
            if not isinstance(event, Progress):
                return
            if not bar.disable:
                bar.n = 100 * event.done // event.total
                bar.set_description_str(event.message)
            elif event.message != stage:
                print(event.message, file=sys.stderr, flush=True)
            stage = event.message

        yield show
