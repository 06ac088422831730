"""Runs the library on a thread of its own, so that this one can hear Ctrl-C and show progress."""

import atexit
import contextvars
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from functools import cache
from pathlib import Path
from typing import TypeVar

from . import _core, _torch_module
from ._errors import DecodelabWarning, UserError
from ._fingerprint import Fingerprint
from ._flags import with_hint_on_flags
from ._progress import NotebookBar, in_notebook
from ._read_log import ReadLog
from ._reads import Read, inputs_of, watching
from ._registry import Plugin, known

T = TypeVar("T")

_SECONDS_BETWEEN_LOOKS = 0.1

_under_way: dict[threading.Thread, _core.Call] = {}
_stopped_at_exit: set[threading.Thread] = set()


@atexit.register
def _stop_all() -> None:
    """Ends the calls first, since one that returned during Python's shutdown would abort it."""
    calls = list(_under_way.items())
    for thread, call in calls:
        _stopped_at_exit.add(thread)
        call.stop()
    for thread, _ in calls:
        if thread.is_alive():
            thread.join()


def _state(fingerprint: Fingerprint) -> str:
    """The fingerprint, and the state of all that the plug-in has read. A value that it has cached
    is valid only while both stay the same."""
    sources = sorted({read.source for read in inputs_of(fingerprint.functions)})
    return fingerprint.text + ascii([source.stamp() for source in sources])


def _outdated(fingerprint: Fingerprint) -> set[Read]:
    return {read for read in inputs_of(fingerprint.functions) if read.is_outdated()}


class Fingerprints:
    """The fingerprints of the plug-ins that one call uses."""

    def __init__(
        self, plugins: Callable[[], Iterable[Plugin]], warn: Callable[[str], None]
    ) -> None:
        self.store: Path | None = None
        """The library sets it. A fingerprint then also covers the files and variables read."""
        self._plugins = plugins
        self._warn = warn
        self._keys: dict[str, str] = {}
        self._taken: list[tuple[Plugin, str, set[Read]]] = []
        self._logs: list[ReadLog] = []

    def of(self, name: str) -> str:
        """A strategy may share its name with a transform or a constraint, and then both count."""
        if name not in self._keys:
            named = [each for each in self._plugins() if each.name == name and each.decodes]
            self._keys[name] = " ".join(map(self._of_decoder, named))
        return self._keys[name]

    def of_scorer(self, name: str) -> str:
        """Empty if a change to the scorer could go unseen. Its scores are then not stored."""
        self.settle()
        [plugin] = [each for each in self._plugins() if (each.kind, each.name) == ("scorer", name)]
        fingerprint = Fingerprint(plugin.identity, plugin.module)
        # A scorer that calls exec() runs the sample's text, which is in the score's key already.
        return "" if fingerprint.unseen - {"exec()", "eval()"} else self._take(plugin, fingerprint)

    def save_reads(self) -> None:
        for log in self._logs:
            log.save()

    def settle(self, with_scorers: bool = False) -> None:
        """Records the changes that plug-ins made to their own values, so that those do not count as
        edits. It runs before the scorers do, so a change that a scorer makes to them does count."""
        taken, self._taken = self._taken, []
        for plugin, before, outdated_before in taken:
            if not plugin.decodes and not with_scorers:
                self._taken.append((plugin, before, outdated_before))
                continue
            after = Fingerprint(plugin.identity, plugin.module)
            if _outdated(after) <= outdated_before:  # Nothing was edited after it had been read.
                plugin.before_run[_state(after)] = before

    def _of_decoder(self, plugin: Plugin) -> str:
        fingerprint = Fingerprint(plugin.identity, plugin.module)
        if fingerprint.unseen:
            self._warn(
                f"the {plugin.kind} '{plugin.name}' uses what cannot be looked into: "
                f"{', '.join(sorted(fingerprint.unseen))}. If that changes, its stored sets are "
                "still reused; give it a revision=, and change that too"
            )
        return self._take(plugin, fingerprint)

    def _take(self, plugin: Plugin, fingerprint: Fingerprint) -> str:
        text = plugin.before_run.get(_state(fingerprint), fingerprint.text)
        self._taken.append((plugin, text, _outdated(fingerprint)))
        if self.store is None:
            return text
        self._logs.append(ReadLog(self.store, text, fingerprint.functions, plugin))
        return self._logs[-1].key


@cache
def set_host() -> None:
    """Tells the library to use this Python for its child processes and Slurm jobs, and the wheel to
    use its torch."""
    python = [sys.executable, *(["-s"] if sys.flags.no_user_site else [])]
    script = str(Path(__file__).absolute().with_name("__main__.py"))
    _core.set_host([*python, script], [*python, "-B"], _torch_module.SOURCE.is_dir())


def _warn(messages: list[str]) -> None:
    """Each warning points at the first line outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    while messages:
        warnings.warn(messages.pop(0), DecodelabWarning, stacklevel=level)


def perform(work: Callable[[_core.Call], T], plugins: Iterable[Plugin] | None = None) -> T:
    """Returns work(call), where the call has `plugins`: by default all that are known."""
    set_host()
    used = list(known().values() if plugins is None else plugins)
    own_warnings: list[str] = []
    fingerprints = Fingerprints(lambda: used, own_warnings.append)
    call = _core.Call(fingerprints, takes_warnings=True, takes_progress=in_notebook())
    for plugin in used:
        plugin.add_to(call)

    outcome: Future[T] = Future()

    def work_on_thread() -> None:
        try:
            with watching():
                result = work(call)
            outcome.set_result(result)
        except BaseException as error:
            outcome.set_exception(error)
        finally:
            del _under_way[thread]

    # The thread is a daemon, since a second Ctrl-C stops waiting for it.
    thread = threading.Thread(
        target=contextvars.copy_context().run, args=[work_on_thread], daemon=True
    )
    bar = NotebookBar()
    _under_way[thread] = call
    thread.start()
    try:
        finished = False
        while not finished:
            finished = bool(wait([outcome], _SECONDS_BETWEEN_LOOKS).done)
            if thread in _stopped_at_exit:
                # This ends the caller's thread in silence. If it were printing a traceback when
                # Python shuts down, it would hold the lock of stderr, and Python would abort.
                raise SystemExit
            _warn(call.take_warnings())
            _warn(own_warnings)
            if in_notebook():
                bar.show(*call.progress())
    except BaseException:  # Ctrl-C, or a warning that is turned into an error.
        call.stop()
        wait([outcome])  # Finished work is saved meanwhile.
        call.take_failure()
        raise
    finally:
        bar.show("", 0)
        if outcome.done():
            fingerprints.settle(with_scorers=True)

    if (failure := call.take_failure()) is not None:
        raise failure
    error = outcome.exception()
    if isinstance(error, UserError):
        raise UserError(with_hint_on_flags(str(error)))
    if error is not None:
        raise error.with_traceback(None)  # The frames of the other thread would tell nothing.
    return outcome.result()
