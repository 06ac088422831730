"""Runs tasks in forked processes that never outlive their parent, and whose death is noticed.

The standard library's pools share one pipe for results, so they can wait for ever on a process
that was killed. Here each process has a pipe of its own, which closes when it dies.
"""

import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

from .errors import AnalysisError, describe

T = TypeVar("T")
_PR_SET_PDEATHSIG = 1


def end_with_parent(parent: int) -> None:
    """Has Linux kill this process when its parent dies, which may have happened already."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent:
        os._exit(1)


def _work(tasks: Sequence[Callable[[], T]], share: range, pipe: Connection, parent: int) -> None:
    """Sends (index, result) for each task of its share, or the exception that stopped it."""
    end_with_parent(parent)
    try:
        for index in share:
            pipe.send((index, tasks[index]()))
    except ImportError as error:
        pipe.send(ImportError(str(error)))
    except Exception as error:
        pipe.send(AnalysisError(f"a drawing process failed: {describe(error)}"))


def _check_exit(process: BaseProcess) -> None:
    process.join()
    code = process.exitcode or 0
    if code < 0:
        raise AnalysisError(f"a drawing process was killed by signal {-code}")
    if code > 0:
        raise AnalysisError(f"a drawing process ended with status {code}")


def run_in_processes(tasks: Sequence[Callable[[], T]], jobs: int) -> list[T]:
    """The result of each task, in order."""
    context = multiprocessing.get_context("fork")
    running: dict[Any, BaseProcess] = {}  # By the pipe from which its results are read.
    results: dict[int, T] = {}
    try:
        for first in range(min(jobs, len(tasks))):
            reader, writer = context.Pipe(duplex=False)
            share = range(first, len(tasks), jobs)
            process = context.Process(
                target=_work, args=(tasks, share, writer, os.getpid()), daemon=True
            )
            process.start()
            writer.close()
            running[reader] = process
        while running:
            ready: list[Any] = wait(list(running))
            for pipe in ready:
                try:
                    message = pipe.recv()
                except (EOFError, OSError):  # It has ended, perhaps in the middle of a message.
                    pipe.close()
                    _check_exit(running.pop(pipe))
                    continue
                if isinstance(message, Exception):
                    raise message
                index, result = message
                results[index] = result
    finally:
        for unfinished in running.values():
            unfinished.kill()
            unfinished.join()
    return [results[index] for index in range(len(tasks))]
