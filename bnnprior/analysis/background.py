"""Work that goes on beside the caller's. Each task has its own random stream."""

import os
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event
from typing import TypeVar

Result = TypeVar("Result")
_MOST_THREADS = 4  # more would wait for the GIL


class Background(ExitStack):
    """Closing it ends each task at its next `tick`."""

    def __init__(self) -> None:
        super().__init__()
        # One task may wait for the others.
        self._threads = ThreadPoolExecutor(1 + min(os.cpu_count() or 1, _MOST_THREADS))
        self._ended = Event()
        self.callback(self._threads.shutdown, cancel_futures=True)
        self.callback(self._ended.set)

    def start(self, task: Callable[[], Result], may_overlap: bool) -> Callable[[], Result]:
        """A function that gives its result. A task that may not overlap others runs only then."""
        return self._threads.submit(task).result if may_overlap else task

    def tick(self) -> None:
        if self._ended.is_set():
            raise CancelledError
