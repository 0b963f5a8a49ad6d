"""One engine process: its events, its log, its use of the machine and its end."""

import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory
from typing import IO, Any

import psutil

from napari_metal_trainer.core.events import Event, parse_event
from napari_metal_trainer.core.jobs.training import JOB_FILE, Job
from napari_metal_trainer.core.run.folder import ENGINE_LOG
from napari_metal_trainer.supervisor.home import home
from napari_metal_trainer.supervisor.install.environment import engine_python
from napari_metal_trainer.supervisor.machine.resources import process_memory

BOOT = Path(__file__).parents[1] / "engine" / "boot.py"
GUARDIAN = Path(__file__).with_name("guardian.py")
KILL_SECONDS = 10
# Out of reach of Ctrl-C, which the supervisor turns into an orderly stop.
APART: dict[str, Any]
if sys.platform == "win32":
    APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW}
else:
    APART = {"process_group": 0}


def engine_variables(threads: int) -> dict[str, str]:
    # TensorFlow leaves oneDNN off on CPUs without the newest instructions, where it helps as much.
    defaults = {} if sys.platform == "darwin" else {"TF_ENABLE_ONEDNN_OPTS": "1"}
    return {
        **defaults,
        **os.environ,
        "TF_CPP_MIN_LOG_LEVEL": "0",  # 2 would hide the only sign of some memory failures
        "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # as nvidia-smi counts
        "PYTORCH_ENABLE_MPS_FALLBACK": "0",  # a missing kernel must fail, not move to the CPU
        "OMP_WAIT_POLICY": "PASSIVE",  # spinning would take the cores that make the batches
        "OMP_NUM_THREADS": str(threads),
        "OPENBLAS_NUM_THREADS": "1",
        "NUMBA_NUM_THREADS": "1",
    }


class EngineProcess:
    def __init__(self, child: "subprocess.Popen[bytes]", folder: Path, log: IO[bytes]) -> None:
        self._child = child
        self._folder = folder
        self._log = log
        self._printed = ""
        self._lines: SimpleQueue[bytes] = SimpleQueue()
        self.ended = False
        threading.Thread(target=self._read, name="engine events", daemon=True).start()

    def next_event(self, timeout: float) -> Event | None:
        """None if there is none yet, or none will come (`ended`)."""
        try:
            line = self._lines.get(timeout=timeout)
        except Empty:
            return None
        self.ended = not line
        # Not a start-up script's output, nor a line that the engine's death has torn.
        whole = line.startswith(b'{"event":') and line.endswith(b"\n")
        return parse_event(line) if whole else None

    def printed(self) -> str:
        """The end of what this process has written to the log."""
        self._printed = self._printed[-20_000:] + self._log.read().decode(errors="replace")
        return self._printed

    def ask(self, request_file: str) -> None:
        (self._folder / request_file).touch()

    def usage(self) -> tuple[float, int] | None:
        """CPU seconds and bytes of memory so far; None once it is gone."""
        try:
            family = _family(self._child.pid)
            return sum(sum(p.cpu_times()[:2]) for p in family), sum(map(process_memory, family))
        except psutil.Error:
            return None

    def exit_status(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._child.wait(KILL_SECONDS)
        return None

    def _read(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as stream:
            for line in stream:
                self._lines.put(line)
        self._lines.put(b"")


@contextmanager
def start_engine(job: Job, log: Path | None) -> Iterator[EngineProcess]:
    """The process is gone when the block ends, and when this one dies.

    Nothing else may write to `log` meanwhile. Without one, its text joins the shared log later.
    """
    python = engine_python(job.attempt.device.backend)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="napari-metal-trainer-")))
        job.save(folder / JOB_FILE)
        if log is None:
            stack.callback(_add_to_shared_log, log := folder / ENGINE_LOG)
        with log.open("ab") as printed:
            printed.write(f"--- {job.kind}: {job.attempt.model_dump_json()}\n".encode())
            printed.flush()
            reader = stack.enter_context(log.open("rb"))
            reader.seek(0, os.SEEK_END)
            child = subprocess.Popen(
                [str(python), "-I", "-u", "-X", "utf8", str(BOOT), str(folder)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=printed,
                env=engine_variables(job.attempt.threads),
                **APART,
            )
        stack.callback(_kill, child)
        guardian = subprocess.Popen(
            [sys.executable, "-I", "-S", str(GUARDIAN), str(child.pid)],
            stdin=subprocess.PIPE,
            **APART,
        )
        assert guardian.stdin is not None
        stack.callback(guardian.stdin.close)
        stack.callback(_kill, guardian)
        yield EngineProcess(child, folder, reader)


def _add_to_shared_log(log: Path) -> None:
    with suppress(OSError), (home() / ENGINE_LOG).open("ab") as shared:
        shared.write(log.read_bytes())


def _family(pid: int) -> list[psutil.Process]:
    """On Windows an environment's python.exe only starts the real one."""
    process = psutil.Process(pid)
    return [process, *process.children()] if sys.platform == "win32" else [process]


def _kill(child: "subprocess.Popen[bytes]") -> None:
    if child.poll() is None:
        with suppress(psutil.Error):
            for process in reversed(_family(child.pid)):
                process.kill()
    with suppress(subprocess.TimeoutExpired):  # stuck in a driver; it goes when that returns
        child.wait(KILL_SECONDS)
