"""Keeps Ctrl-C from being lost.

Python prints and drops a KeyboardInterrupt that is raised in a fork hook, a `__del__` or a weakref's callback.
"""

import os
import signal
import sys
import threading

RETRY_SECONDS = 0.02  # by then, the code that dropped it has returned


def resend_dropped_interrupts() -> None:
    own_pid, main_thread, report = os.getpid(), threading.get_ident(), sys.unraisablehook

    def hook(dropped: "sys.UnraisableHookArgs") -> None:
        if dropped.exc_type is not KeyboardInterrupt:
            report(dropped)
        elif os.getpid() == own_pid:  # a forked child is ended by its parent
            threading.Timer(RETRY_SECONDS, signal.pthread_kill, (main_thread, signal.SIGINT)).start()

    sys.unraisablehook = hook
