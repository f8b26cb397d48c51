"""The `isampler` process: its standard streams, its signals, and a fast start and exit."""

import gc
import io
import os
import sys
from contextlib import suppress

from isampler.cli import BAD_INPUT_STATUS, INTERRUPTED_STATUS


def main() -> None:
    gc.set_threshold(200_000)  # imports allocate many objects and no garbage
    try:
        status = _run_application()
        sys.stdout.flush()  # only help text is buffered
    except KeyboardInterrupt:
        status = INTERRUPTED_STATUS
    except BrokenPipeError:
        status = 0
    except OSError as error:
        status = BAD_INPUT_STATUS
        with suppress(OSError):
            print(f"isampler: error: {error.strerror or error}", file=sys.stderr)
    with suppress(OSError, KeyboardInterrupt):
        sys.stderr.flush()
    os._exit(status)  # a normal exit would wait for threads that are still reading or planning


def _run_application() -> int:
    if sys.stderr is None:  # if descriptor 2 stayed closed, the next opened file would receive the messages
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        sys.stderr = open(2, "w", encoding="utf-8")  # noqa: SIM115 (open until the process exits)
    if sys.stdout is None:
        raise OSError("standard output is closed, so the results would be lost")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # the help is UTF-8 on every platform, like the results
    if sys.argv[1:2] != ["mixing"]:  # no other command uses the BLAS threads, which busy-wait at start-up
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from isampler.cli.interrupts import interrupt_handler

    interrupt_handler.install()
    from isampler.cli.main import build_app

    try:
        build_app(sys.argv[1:2])(prog_name="isampler")
    except SystemExit as error:
        return error.code if isinstance(error.code, int) else int(error.code is not None)
    return 0


if __name__ == "__main__":
    main()
