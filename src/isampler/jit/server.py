"""The compiler process. It reads requests from `client`, and stores and returns the compiled code."""

import gc
import importlib
import os
import pickle
import sys
import threading
from typing import BinaryIO

IDLE_TIMEOUT_SECONDS = 30  # Numba holds about 200 MB, which a long-running client should get back


def serve_requests(requests: BinaryIO, replies: BinaryIO) -> None:
    while message := _read_message(requests):
        pickle.dump(_handle_request(message), replies)
        replies.flush()


def _read_message(requests: BinaryIO) -> bytes:
    """Return the next message, which is empty once the client has disconnected."""
    idle_timer = threading.Timer(IDLE_TIMEOUT_SECONDS, os._exit, [0])
    idle_timer.start()
    message = requests.read(int.from_bytes(requests.read(8)))
    idle_timer.cancel()
    return message


def _handle_request(message: bytes) -> bytes | str:
    """Return the code, or an error message."""
    try:
        from isampler.jit import cache, compiler, dispatcher

        (module, name, signature, mode), path = pickle.loads(message)
        importlib.import_module(module)
        code = compiler.compile_function(dispatcher.kernels[module, name], signature, mode)
    except Exception as error:
        version = getattr(sys.modules.get("numba"), "__version__", "(not loaded)")
        return f"Numba {version}: {type(error).__name__}: {error}"
    cache.write_code(path, code)
    return code


if __name__ == "__main__":
    gc.set_threshold(2_000_000)  # Numba creates many objects, and keeps most of them
    sys.modules["scipy"] = None  # type: ignore[assignment]  # Numba would import its linear algebra
    reply_stream = open(os.dup(1), "wb")  # noqa: SIM115
    os.dup2(2, 1)  # keeps a library's output out of the replies
    try:
        serve_requests(sys.stdin.buffer, reply_stream)
    finally:
        os._exit(0)
