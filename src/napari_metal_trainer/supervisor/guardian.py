"""Kills a process once standard input closes: `python guardian.py PID`.

The pipe closes however its other end dies. A thread in the engine could not be trusted with
this, because a frozen GPU call may never give back the GIL.
"""

import contextlib
import os
import signal
import sys

if __name__ == "__main__":
    sys.stdin.buffer.read()
    with contextlib.suppress(OSError):
        os.kill(int(sys.argv[1]), getattr(signal, "SIGKILL", signal.SIGTERM))
