"""run, plan, analyze, load and check."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from . import _core
from ._call import perform
from ._errors import UserError
from ._files import run_file, with_files
from ._flags import checked_switch, take_flags
from ._in_memory import given_models
from ._values import checked_text, to_json

if TYPE_CHECKING:
    from ._results import Results

PathLike = str | os.PathLike[str]
Experiment = PathLike | Mapping[str, Any]
Files = PathLike | Iterable[PathLike]


def _path(path: object, name: str) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise UserError(f"{name} must be a path, not {path!r:.200}")
    return Path(path).expanduser()


def _out(out: PathLike | None) -> Path | str:
    """An empty text leaves the choice to the library."""
    return "" if out is None else _path(out, "out")


def _files(plugins: Files) -> list[Path]:
    listed = (
        plugins if isinstance(plugins, Iterable) and not isinstance(plugins, str) else [plugins]
    )
    return [_path(path, "each of plugins").resolve() for path in listed]


def _take_run_flags(keywords: dict[str, Any]) -> dict[str, Any]:
    all_figures = checked_switch(keywords.pop("all_figures", False), "all_figures")
    return take_flags(keywords) | {"all_figures": all_figures}


def _request(
    experiment: Experiment | None,
    out: PathLike | None,
    shard: str | None,
    report: bool,
    keywords: dict[str, Any],
) -> _core.Request:
    flags = _take_run_flags(keywords)
    if experiment is None:
        experiment, keywords = keywords, {}
    if not isinstance(experiment, Mapping | str | os.PathLike):
        raise UserError(
            f"an experiment is a file or a mapping, not {type(experiment).__name__}; "
            "prompts go in prompts="
        )
    return _core.Request(
        file="" if isinstance(experiment, Mapping) else _path(experiment, "the experiment"),
        mapping=to_json(experiment) if isinstance(experiment, Mapping) else None,
        keywords=to_json(keywords),
        out=_out(out),
        shard=None if shard is None else checked_text(shard, "shard"),
        report=checked_switch(report, "report"),
        flags=flags,
    )


def _open(folder: Path) -> "Results":
    from ._results import Results

    return Results(folder)


@overload
def run(
    experiment: Experiment | None = None,
    /,
    *,
    out: PathLike | None = None,
    report: bool = True,
    shard: None = None,
    **settings: Any,
) -> "Results": ...
@overload
def run(
    experiment: Experiment | None = None,
    /,
    *,
    out: PathLike | None = None,
    report: bool = True,
    shard: str,
    **settings: Any,
) -> None: ...
def run(
    experiment: Experiment | None = None,
    /,
    *,
    out: PathLike | None = None,
    report: bool = True,
    shard: str | None = None,
    **settings: Any,
) -> "Results | None":
    """Runs an experiment, or what is left of it. Ctrl-C keeps the finished work.

    Args:
        experiment: A YAML file, or a mapping with the same keys. `prompts` may be a data frame.
        out: The results folder; by default results/<name>, where a mapping's name is "experiment".
        report: Whether to draw report.html.
        shard: Such as "0/4", for a share of the prompts. Then nothing is returned.
        settings: Keys that replace the experiment's; a list of values sweeps one. Also the flags
            `threads`, `memory`, `batch_rows`, `device`, `device_memory`, `backend`, `kv_cache`,
            `offline`, `quiet` and `all_figures`.
    """
    with given_models():
        request = _request(experiment, out, shard, report, settings)
        with with_files(request.plugin_files()):
            folder = perform(lambda call: call.run(request))
    return _open(folder) if shard is None else None


class Plan:
    """What a run would do. It prints as `decodelab plan` does."""

    def __init__(self, text: str, facts: dict[str, Any]) -> None:
        import pandas as pd

        self._text = text
        self.cells: pd.DataFrame = pd.DataFrame(facts["cells"])
        """A row for each cell, with its label and settings."""
        self.first_prompts: pd.DataFrame = pd.DataFrame(facts["first_prompts"])
        """The first prompt as the model sees it, in each way that the cells show it."""
        self.prompts: int = facts["prompts"]
        self.sets_done: int = facts["sets_done"]
        self.sets_left: int = facts["sets_left"]
        self.caches: pd.DataFrame = pd.DataFrame(facts["caches"])
        """For each model, the bytes of a position, and how many full-length sequences fit."""
        self.pilot: dict[str, Any] | None = facts.get("pilot")
        """A pilot's lengths and cut rate, and the hours and memory of the whole run."""

    def __repr__(self) -> str:
        return self._text.rstrip()


def plan(
    experiment: Experiment | None = None,
    /,
    *,
    out: PathLike | None = None,
    report: bool = True,
    shard: str | None = None,
    pilot: int | None = None,
    **settings: Any,
) -> Plan:
    """Checks an experiment, and says what is left to do. It takes the arguments of `run`.

    With `pilot`, it first runs that many prompts into the results folder, and forecasts the rest.
    """
    if pilot is not None and (
        isinstance(pilot, bool) or not isinstance(pilot, Integral) or not 1 <= pilot <= 10**6
    ):
        raise UserError(f"pilot must be a number of prompts from 1 to 1000000, not {pilot!r}")
    with given_models():
        request = _request(experiment, out, shard, report, settings)
        with with_files(request.plugin_files()):
            text, facts = perform(lambda call: call.plan(request, int(pilot or 0)))
    return Plan(text, json.loads(facts))


def analyze(
    source: "PathLike | Results",
    /,
    *more: "PathLike | Results",
    out: PathLike | None = None,
    report: bool = True,
    plugins: Files = (),
    **options: Any,
) -> "Results":
    """Makes the tables and the report again, from saved samples or from another engine's texts.

    Args:
        source: A results folder, its `Results`, or a file of texts.
        more: Further results folders. All are then compared as one experiment, in `out`.
        out: A folder for this analysis, which leaves the first one as it is.
        report: Whether to draw report.html.
        plugins: Python files to run. Those that the folder names are never run unasked.
        options: Keys of the analysis, such as `baseline`, `answer` and `select`, and `run`'s flags.
    """
    paths = [_path(each, "the results folder or file of texts") for each in (source, *more)]
    flags, draws = _take_run_flags(options), checked_switch(report, "report")
    with given_models(), with_files(_files(plugins)):
        keywords = to_json(options)
        return _open(perform(lambda call: call.analyze(paths, keywords, _out(out), draws, flags)))


def load(folder: PathLike, /, *, plugins: Files = ()) -> "Results":
    """Opens a results folder, and changes nothing in it.

    It runs no code that the folder names. Any files in `plugins` are run as an import would run
    them, so that later calls of `analyze` and `run` have their plug-ins.
    """
    results = _open(_path(folder, "the results folder"))
    for path in _files(plugins):
        run_file(path)
    return results


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str
    """What went wrong, or why the check does not apply."""


class CheckReport(list[Check]):
    """The checks of one strategy. It is true if all have passed."""

    def __init__(self, text: str, checks: Iterable[Check]) -> None:
        super().__init__(checks)
        self._text = text

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text.rstrip()


def check(
    strategy: str | Callable[..., Any], /, *, plugins: Files = (), **settings: Any
) -> CheckReport:
    """Tests a strategy, and the guarantee that it declares, on models small enough to enumerate.

    Args:
        strategy: Its name, or its function.
        plugins: Python files to run first.
        settings: The strategy's own, constraints, `power` and `precision`. The toy model writes
            a, b and c.
    """
    with with_files(_files(plugins)):
        name = checked_text(json.loads(to_json({"strategy": strategy}))["strategy"], "the strategy")
        keywords = to_json(settings)
        text, rows = perform(lambda call: call.check(name, keywords))
    return CheckReport(text, map(Check._make, rows))
