"""Exit statuses. Scripts act on 1, so nothing but a verdict may end in it."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import typer

DISAGREES, BAD_INPUT, CRASH = 1, 2, 3
CLOSED_PIPE = 141  # as shells report SIGPIPE


@contextmanager
def distinct_failures() -> Iterator[None]:
    """Python gives 1 for a crash, and Typer for a closed pipe or an unexpected end of input."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):
            sys.exit(CLOSED_PIPE)
        if isinstance(error, SystemExit) and not isinstance(error.__context__, typer.Abort):
            raise
        with suppress(OSError):
            traceback.print_exc()
        sys.exit(CRASH)
    finally:
        _drop_unwritable_output()


def _drop_unwritable_output() -> None:
    """Python would try it again as it exits, and then change the status to 120."""
    for stream in filter(None, [sys.__stdout__, sys.__stderr__]):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
