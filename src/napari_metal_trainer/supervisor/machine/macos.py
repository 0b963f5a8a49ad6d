"""Every macOS-only call. Written against Apple's documentation; not yet run on a Mac.

Each function answers False or None on other systems.
"""

import ctypes
import subprocess
import sys
from dataclasses import dataclass
from functools import cache

ON_MACOS: bool = sys.platform == "darwin"
RUSAGE_INFO_V0 = 0


@cache
def _sysctl(name: str) -> int | None:
    if not ON_MACOS:
        return None
    # -i answers with nothing for a name that this Mac lacks.
    answer = subprocess.run(["/usr/sbin/sysctl", "-in", name], capture_output=True, text=True)
    return int(answer.stdout) if answer.stdout.strip() else None


def is_translated() -> bool:
    """Whether this is an Intel Python running under Rosetta."""
    return _sysctl("sysctl.proc_translated") == 1


def is_apple_silicon() -> bool:
    return _sysctl("hw.optional.arm64") == 1 or is_translated()


def performance_cores() -> int | None:
    return _sysctl("hw.perflevel0.physicalcpu")


@dataclass(frozen=True)
class MetalDevice:
    name: str
    working_set: int
    max_buffer: int


@cache
def metal_device() -> MetalDevice | None:
    if not is_apple_silicon():
        return None
    import Metal

    # Unlike MTLCreateSystemDefaultDevice, this works without Core Graphics, as in a terminal.
    devices = Metal.MTLCopyAllDevices()
    if not devices:
        return None
    gpu = devices[0]
    return MetalDevice(
        str(gpu.name()), int(gpu.recommendedMaxWorkingSetSize()), int(gpu.maxBufferLength())
    )


class _ResourceUsage(ctypes.Structure):
    """`rusage_info_v0` of <sys/resource.h>."""

    _fields_ = [("uuid", ctypes.c_uint8 * 16)] + [
        (name, ctypes.c_uint64)
        for name in (
            "user_time", "system_time", "pkg_idle_wkups", "interrupt_wkups", "pageins",
            "wired_size", "resident_size", "phys_footprint", "proc_start_abstime",
            "proc_exit_abstime",
        )
    ]  # fmt: skip


@cache
def _libproc() -> ctypes.CDLL:
    return ctypes.CDLL("/usr/lib/libproc.dylib")


def physical_footprint(pid: int) -> int | None:
    """A process's memory with its Metal buffers, which the resident size leaves out."""
    if not ON_MACOS:
        return None
    usage = _ResourceUsage()
    failed = _libproc().proc_pid_rusage(pid, RUSAGE_INFO_V0, ctypes.byref(usage))
    return None if failed else int(usage.phys_footprint)
