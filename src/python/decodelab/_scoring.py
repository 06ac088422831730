"""Calls a scorer, here or in several processes, and notes what it read of each sample."""

import math
import multiprocessing
import pickle
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

from . import _reads
from ._adapters import checked_number, read_set
from ._errors import UserError
from ._inputs import Sample

Score = tuple[float | None, bool]
"""A sample's score, and whether it depends on nothing but the text and the prompt."""

_OF_TEXT = frozenset(["text", "prompt", "prompt_id", "__class__"])
_SECONDS_BETWEEN_LOOKS = 0.1
_FORK = multiprocessing.get_context("fork")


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
        is_interrupted: Callable[[], bool],
    ) -> None:
        """The processes are forked, so the function need not be one that can be pickled."""
        counter = _FORK.Value("q", 0)
        workers: dict[Any, _Worker] = {}
        try:
            for _ in range(min(count, processes)):
                worker = _Worker(self, query, count, counter)
                workers[worker.results] = worker
            while workers and not is_interrupted():
                # Ctrl-C reaches this thread only between waits.
                for results in wait(list(workers), _SECONDS_BETWEEN_LOOKS):
                    if not workers[results].receive(report, is_interrupted):
                        workers.pop(results).end()
        finally:
            for worker in workers.values():
                worker.end()


class _Worker:
    """A process that takes the next query from a shared counter, until there are none."""

    def __init__(
        self, scorer: Scorer, query: Callable[[int], str], count: int, counter: Any
    ) -> None:
        self._scorer, self._query, self._count, self._counter = scorer, query, count, counter
        self._index = _FORK.Value("q", 0, lock=False)
        self.results, sender = _FORK.Pipe(duplex=False)
        self._process = _FORK.Process(target=self._work, args=[sender])
        with warnings.catch_warnings():
            # Python warns of a fork beside other threads, but ours are all waiting.
            warnings.simplefilter("ignore", DeprecationWarning)
            self._process.start()
        sender.close()

    def receive(
        self, report: Callable[[int, float | None, bool], None], is_interrupted: Callable[[], bool]
    ) -> bool:
        """Reports one score, and says whether more may come."""
        try:
            message = self.results.recv()
        except EOFError:
            time.sleep(_SECONDS_BETWEEN_LOOKS)  # Ctrl-C may have reached it before it reaches us.
            if is_interrupted():
                return False
            sample = read_set(self._query(self._index.value))[0]
            raise UserError(
                f"its process ended on prompt {sample.prompt.id!r}, with the text "
                f"{sample.text[:200]!r}; run what may crash or exit in a subprocess"
            ) from None
        if isinstance(message, BaseException):
            raise message
        if message is None:
            return False
        index, score, reads = message
        _reads.add_reads_of_child(reads)
        report(index, *score)
        return True

    def end(self) -> None:
        self._process.kill()
        self._process.join()
        self.results.close()

    def _work(self, sender: Connection) -> None:
        self.results.close()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        take_reads = _reads.follow_reads()
        try:
            while self._take_next():
                score = self._scorer.score(self._query(self._index.value))
                sender.send((self._index.value, score, take_reads()))
        except Exception as error:
            traceback.print_exc()  # A traceback cannot be sent.
            sender.send(_sendable(error))
        sys.stdout.flush()
        sender.send(None)

    def _take_next(self) -> bool:
        with self._counter.get_lock():
            self._index.value = self._counter.value
            self._counter.value += 1
        return bool(self._index.value < self._count)


def _sendable(error: Exception) -> Exception:
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(repr(error))
    return error
