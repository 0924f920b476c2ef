"""Stop within seconds on Ctrl-C or SIGTERM, and say how to go on."""

import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

GRACE_SECONDS = 3


@contextmanager
def stoppable(advice: str) -> Iterator[None]:
    """Unwind on a signal, which ends the workers in good order.

    Python runs its handlers only between calls, and one factorisation can take minutes. So a thread hears
    the signal too, speaks at once, and ends the process if unwinding does not. Stored work is safe.

    Parameters
    ----------
    advice : str
        Printed after the name of the signal.
    """
    heard, told = socket.socketpair()
    told.setblocking(False)
    spoken = threading.Event()

    def listen() -> None:
        while number := heard.recv(1):
            if number[0] in stops:
                os.write(2, f"\nStopped by {signal.Signals(number[0]).name}. {advice}\n".encode())
                spoken.set()
                time.sleep(GRACE_SECONDS)
                os._exit(128 + number[0])
        heard.close()

    def unwind(number: int, frame: object) -> None:
        spoken.wait(1)
        logging.disable()  # Dask would log each connection that closes
        sys.exit(128 + number)

    def repeat_signal(failure: Any) -> None:
        """A handler that runs inside a finaliser cannot unwind the stack, so the signal is raised again."""
        if failure.exc_type is SystemExit:
            threading.Timer(0.01, signal.raise_signal, [failure.exc_value.code - 128]).start()
        else:
            previous_hook(failure)

    previous_hook, sys.unraisablehook = sys.unraisablehook, repeat_signal
    stops = (signal.SIGINT, signal.SIGTERM)
    threading.Thread(target=listen, daemon=True).start()
    previous_fd = signal.set_wakeup_fd(told.fileno())
    previous = {number: signal.signal(number, unwind) for number in stops}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(previous_fd)
        sys.unraisablehook = previous_hook
        told.close()
