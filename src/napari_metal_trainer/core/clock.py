"""The clock of a time budget."""

import ctypes
import sys
import time


def awake_seconds() -> float:
    """Like `time.monotonic`, which on Windows alone runs on while the machine sleeps."""
    if sys.platform == "win32":
        ticks = ctypes.c_ulonglong()
        ctypes.windll.kernel32.QueryUnbiasedInterruptTime(ctypes.byref(ticks))
        return ticks.value / 1e7
    return time.monotonic()
