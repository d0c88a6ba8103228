"""Work spread over processes."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

from joblib import Parallel, delayed

_Batch = TypeVar("_Batch")
_Output = TypeVar("_Output")

_inherited: tuple[Callable[[Any], Any], Sequence[Any]]
"""In a forked worker, the work and every batch."""


def spread(work: Callable[[_Batch], _Output], batches: Sequence[_Batch], workers: int) -> Iterator[_Output]:
    """`work(batch)` for each batch, in order. Where workers cannot be forked, `work` and the batches are pickled."""
    if workers == 1:
        yield from map(work, batches)
    elif can_fork():
        # The first batch loads the compiled code here, so that no worker imports or loads anything.
        yield work(batches[0])
        with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _inherit, (work, batches)) as pool:
            yield from pool.map(_work_on_inherited, range(1, len(batches)))
    else:
        parallel = Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
        yield from parallel(delayed(_work_afresh)(work, batch, os.getpid()) for batch in batches)


def can_fork() -> bool:
    """A fork would copy any lock that another thread holds, and other systems' libraries do not survive one."""
    return sys.platform == "linux" and threading.active_count() == 1 and not multiprocessing.current_process().daemon


def _inherit(work: Callable[[Any], Any], batches: Sequence[Any]) -> None:
    global _inherited
    _inherited = work, batches
    _spare_the_collector()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work_on_inherited(place: int) -> Any:
    work, batches = _inherited
    return work(batches[place])


def _work_afresh(work: Callable[[_Batch], _Output], batch: _Batch, parent: int) -> _Output:
    output = work(batch)
    if os.getpid() != parent and not gc.get_freeze_count():
        _spare_the_collector()
    return output


def _spare_the_collector() -> None:
    """What a worker has imported or inherited need not be searched for garbage."""
    gc.freeze()
    gc.set_threshold(50_000)
