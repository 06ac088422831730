"""Calls a scorer, here or in several processes, and notes what it read of each sample."""

import math
import multiprocessing
import signal
import warnings
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from typing import Any

from . import _reads
from ._adapters import checked_number, read_set
from ._inputs import Sample

Score = tuple[float | None, bool]
"""A sample's score, and whether it depends on nothing but the text and the prompt."""

_OF_TEXT = frozenset(["text", "prompt", "prompt_id", "__class__"])
_SECONDS_BETWEEN_LOOKS = 0.1


class _WatchedSample(Sample):
    __slots__ = ("_gave_more",)

    def __getattribute__(self, name: str) -> Any:
        if name not in _OF_TEXT:
            object.__setattr__(self, "_gave_more", True)
        return object.__getattribute__(self, name)


class Scorer:
    """A query is a sample with its prompt and settings, as JSON."""

    def __init__(self, function: Callable[[Sample], Any]) -> None:
        self._function = function

    def score(self, query: str) -> Score:
        sample = _WatchedSample(**vars(read_set(query)[0]))
        object.__setattr__(sample, "_gave_more", False)
        value = checked_number(self._function(sample), "scorer")
        is_defined = value is not None and not math.isnan(value)
        return value if is_defined else None, not object.__getattribute__(sample, "_gave_more")

    def score_in_processes(
        self,
        count: int,
        processes: int,
        query: Callable[[int], str],
        report: Callable[[int, float | None, bool], None],
    ) -> None:
        """The processes are forked, so the function need not be one that can be pickled."""
        others = multiprocessing.active_children()
        context = multiprocessing.get_context("fork")
        pool = ProcessPoolExecutor(min(count, processes), context, _start_worker, (self,))
        running: dict[Future[tuple[Score, _reads.NewReads]], int] = {}
        submitted = 0
        try:
            while running or submitted < count:
                while submitted < count and len(running) < 4 * processes:
                    with warnings.catch_warnings():
                        # Python warns of a fork beside other threads, but ours are all waiting.
                        warnings.simplefilter("ignore", DeprecationWarning)
                        running[pool.submit(_score_in_worker, query(submitted))] = submitted
                    submitted += 1
                # Ctrl-C reaches this thread only between waits.
                for future in wait(running, _SECONDS_BETWEEN_LOOKS, FIRST_COMPLETED).done:
                    score, reads = future.result()
                    _reads.add_reads_of_child(reads)
                    report(running.pop(future), *score)
        except BaseException:
            for worker in set(multiprocessing.active_children()) - set(others):
                worker.kill()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


_worker: tuple[Scorer, Callable[[], _reads.NewReads]]


def _start_worker(scorer: Scorer) -> None:
    global _worker
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_DFL)
    _worker = scorer, _reads.follow_reads()


def _score_in_worker(query: str) -> tuple[Score, _reads.NewReads]:
    scorer, take_reads = _worker
    return scorer.score(query), take_reads()
