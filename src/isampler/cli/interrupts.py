"""Signal handling: SIGINT, SIGTERM and SIGHUP raise `KeyboardInterrupt`, but not within a result."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

DUPLICATE_SIGNAL_SECONDS = 0.5  # timeout(1) signals the process and then its group
MAX_DEFERRAL_SECONDS = 2  # a write blocks forever if its reader has stopped


class InterruptHandler:
    """The signal handler of the process. It is used by the main thread only."""

    def __init__(self) -> None:
        self._is_deferring = self._is_pending = False
        self._signal_time = float("-inf")

    def install(self) -> None:
        """Handle each signal that the platform has and the parent process, such as nohup, does not ignore."""
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, self._handle_signal)

    @contextmanager
    def defer(self) -> Iterator[None]:
        """Delay an interrupt until the outermost block exits, by at most `MAX_DEFERRAL_SECONDS`."""
        was_deferring, self._is_deferring = self._is_deferring, True
        try:
            yield
        finally:
            self._is_deferring = was_deferring
            if self._is_pending and not was_deferring:
                self._is_pending = False
                signal.alarm(0)
                raise KeyboardInterrupt

    def _handle_signal(self, *_: object) -> None:
        if time.monotonic() - self._signal_time < DUPLICATE_SIGNAL_SECONDS:
            return
        self._signal_time = time.monotonic()
        if self._is_pending or not self._is_deferring or not hasattr(signal, "alarm"):
            raise KeyboardInterrupt
        self._is_pending = True
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.alarm(MAX_DEFERRAL_SECONDS)


interrupt_handler = InterruptHandler()
