"""BLAS on one thread, for as long as any check or search runs.

Its idle threads spin while XLA works, which makes a search on two cores twice as slow.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

# Importing threadpoolctl sets this variable, and the user's environment is not ours to change.
_was_set = "KMP_DUPLICATE_LIB_OK" in os.environ
from threadpoolctl import threadpool_limits  # noqa: E402

if not _was_set:
    os.environ.pop("KMP_DUPLICATE_LIB_OK", None)

_LOCK, _LIMITS, _USERS = Lock(), ExitStack(), list[None]()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The last to leave restores the setting, so that overlapping calls cannot lose it."""
    with _LOCK:
        if not _USERS:
            _LIMITS.enter_context(threadpool_limits(1, "blas"))
        _USERS.append(None)
    try:
        yield
    finally:
        with _LOCK:
            _USERS.pop()
            if not _USERS:
                _LIMITS.close()
