"""The thread pool that kernels share."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


@cache
def thread_count() -> int:
    """Return `DUCKNORM_THREADS`, or else the number of cores that this process may use."""
    if asked := os.environ.get("DUCKNORM_THREADS"):
        return max(int(asked), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="ducknorm")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Map `work` over the items, in order. The caller works too, so nested calls cannot starve."""
    results: dict[int, R] = {}
    queue = iter(range(len(items)))

    def drain() -> None:
        for index in queue:
            results[index] = work(items[index])

    helpers = [_pool().submit(drain) for _ in range(min(thread_count(), len(items)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[index] for index in range(len(items))]
