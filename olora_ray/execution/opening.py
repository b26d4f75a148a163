"""Give a command its back end, and share warm ones between the calls inside `api.cluster()`."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from olora_ray.execution.backend import Backend
from olora_ray.utils.errors import StudyError


class SharedBackends:
    """The back ends of one block. Each is made when a command first asks for it."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._by_is_local: dict[bool, Backend] = {}

    def get(self, *, local: bool) -> Backend:
        if local not in self._by_is_local:
            self._by_is_local[local] = self._new(local)
        return self._by_is_local[local]

    def use(self, backend: Backend) -> None:
        """Give every command this back end, with `--local` or without it."""
        self._by_is_local = dict.fromkeys((False, True), backend)

    def release(self) -> None:
        for backend in self._by_is_local.values():
            backend.release()

    def _new(self, local: bool) -> Backend:
        if local:
            from olora_ray.execution.local import LocalBackend

            return LocalBackend()
        from olora_ray.execution.ray.backend import RayBackend

        return RayBackend(self._cleanup)


_open_blocks: list[SharedBackends] = []


@contextmanager
def shared_backends() -> Iterator[SharedBackends]:
    """Let all commands inside this block share their back ends, and stop those at its end."""
    if _open_blocks:
        yield _open_blocks[0]
        return
    with ExitStack() as cleanup:
        if threading.current_thread() is threading.main_thread():
            # `ray job stop`, `kill` and batch schedulers then act as Ctrl-C does.
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            cleanup.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        backends = SharedBackends(cleanup)
        _open_blocks.append(backends)
        try:
            yield backends
        finally:
            _open_blocks.clear()
            backends.release()


@contextmanager
def open_backend(*, local: bool = False) -> Iterator[Backend]:
    """Yield the back end of one command: Ray, or with `local` the calling process."""
    with shared_backends() as backends:
        backend = backends.get(local=local)
        try:
            yield backend
        except (StudyError, KeyboardInterrupt):  # Its workers may be busy, or of no more use.
            backend.release()
            raise
