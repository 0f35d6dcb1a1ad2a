"""Waiting for something to happen, in place of sleeping."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def wait_until(predicate: Callable[[], T], timeout: float = 30) -> T:
    """Returns the predicate's first true value; raises TimeoutError if there is none in time."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"the condition did not come true within {timeout} s")
        time.sleep(0.02)
    return value
