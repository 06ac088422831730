"""The six ways to turn a function into a plug-in. Each returns the function unchanged."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar, overload

from . import _adapters, _core
from ._declaration import UNBOUNDED, Declaration, Range, checked_range
from ._errors import UserError
from ._mentions import mentions
from ._registry import Plugin, register
from ._scoring import Scorer

F = TypeVar("F", bound=Callable[..., Any])
Default = bool | int | float | str | Sequence[str]
Guarantee = Literal[
    "deterministic", "independent", "without_replacement", "marginal", "none", "weighted"
]
Size = Literal["samples", "beam", "one"]
Aim = Literal["step_by_step", "exact", "approximate"]
Subsets = Literal["unknown", "first", "evenly_spaced"]


def _index_in(choices: Any, option: str, value: str) -> int:
    """The Literal types above list their values in the order of the library's enums."""
    names: tuple[str, ...] = choices.__args__
    if value not in names:
        raise UserError(f"{option} must be one of {', '.join(names)}, not {value!r}")
    return names.index(value)


def _apply(function: F | None, declare: Callable[[F], None]) -> Any:
    """Serves both @decorator and @decorator(...)."""

    def decorate(function: F) -> F:
        declare(function)
        return function

    return decorate if function is None else decorate(function)


@overload
def strategy(
    function: F,
    /,
    *,
    guarantee: Guarantee = ...,
    size: Size = ...,
    name: str | None = None,
    revision: str | int | None = None,
) -> F: ...
@overload
def strategy(
    *,
    guarantee: Guarantee = "none",
    size: Size = "samples",
    aim: Aim = "step_by_step",
    subsets: Subsets = "unknown",
    width: Callable[[dict[str, Any]], int] | None = None,
    threshold_keys: bool = False,
    own_distribution: bool = False,
    stops_early: bool = False,
    needs_answers: bool = False,
    needs_others: bool = False,
    needs_prompt: bool = False,
    name: str | None = None,
    revision: str | int | None = None,
) -> Callable[[F], F]: ...
def strategy(
    function: Any = None,
    /,
    *,
    guarantee: Guarantee = "none",
    size: Size = "samples",
    aim: Aim = "step_by_step",
    subsets: Subsets = "unknown",
    width: Callable[[dict[str, Any]], int] | None = None,
    threshold_keys: bool = False,
    own_distribution: bool = False,
    stops_early: bool = False,
    needs_answers: bool = False,
    needs_others: bool = False,
    needs_prompt: bool = False,
    name: str | None = None,
    revision: str | int | None = None,
) -> Any:
    """Registers `async def NAME(search)`, which returns the finished prefixes of one set.

    Each further parameter with a default is a setting, which can be swept. The default must be a
    number, a Boolean, a text or a list of texts.

    It gets copies of the model's rows, so about 30 bytes are reserved for each token of the
    vocabulary and each live sequence. When memory is short, a set may be started again from the
    beginning. Hidden vectors are available only in C++.

    Args:
        guarantee: What it promises of a set. `check` tests it, and it decides the estimators.
        size: Which settings give the size of a set: `samples`, also `beam_width`, or neither.
        aim: Whether, under a constraint or a power, it draws step by step or from the target.
        subsets: Which K sequences of a set are what `samples: K` would give.
        width: From the cell's settings, the most prefixes that it asks for at once, if that is
            more than its size. Memory is reserved for them.
        threshold_keys: It sets `prefix.gumbel` as stochastic beam search does.
        own_distribution: It draws from a reshaped distribution.
        stops_early: What it has drawn decides how many sequences it returns.
        needs_answers: It calls `search.answer`.
        needs_others: It reads `distribution.others`, so all of the experiment's `others` must run.
        needs_prompt: It reads `search.prompt`. Say so only if it does that in a method or in
            another module, since its own code and its functions are searched for the name.
        name: By default the function's.
        revision: Stored sets are then reused until this changes, whatever happens to the function.
    """

    def declare(function: Any) -> None:
        declared = Declaration("strategy", function, name, ["search"])
        defaults, settings = declared.defaults(), declared.own_settings()
        traits = {
            "guarantee": _index_in(Guarantee, "guarantee", guarantee),
            "size": _index_in(Size, "size", size),
            "aim": _index_in(Aim, "aim", aim),
            "subsets": _index_in(Subsets, "subsets", subsets),
            "threshold_keys": bool(threshold_keys),
            "own_distribution": bool(own_distribution),
            "stops_early": bool(stops_early),
            "needs_answers": bool(needs_answers),
        }
        if width is not None and not callable(width):
            raise UserError(f"width must be a function of the cell's settings, not {width!r}")
        # The library hashes the others itself, and the width changes no sample.
        all_traits = traits | {
            "width": _adapters.for_width(width, defaults) if width else None,
            "needs_others": bool(needs_others),
        }

        def add_to(call: _core.Call) -> None:
            reads_prompt = bool(needs_prompt) or mentions(function, "prompt")
            start = _adapters.for_strategy(function, defaults, reads_prompt)
            with_prompt = all_traits | {"needs_prompt": reads_prompt}
            call.add_strategy(declared.name, declared.summary, settings, start, with_prompt)

        declared.register(add_to, revision, traits)

    return _apply(function, declare)


@overload
def transform(
    function: F, /, *, default: Default, name: str | None = None, revision: str | int | None = None
) -> F: ...
@overload
def transform(
    *,
    default: Default,
    range: Range = ...,
    needs_others: bool = False,
    needs_prompt: bool = False,
    name: str | None = None,
    revision: str | int | None = None,
) -> Callable[[F], F]: ...
def transform(
    function: Any = None,
    /,
    *,
    default: Default | None = None,
    range: Range = UNBOUNDED,
    needs_others: bool = False,
    needs_prompt: bool = False,
    name: str | None = None,
    revision: str | int | None = None,
) -> Any:
    """Registers `def NAME(logits, value, history)`, and a setting NAME that switches it on.

    The function edits `logits`, a NumPy row, in place, or returns a new row. -inf removes a token,
    and one must be left.
    Each further parameter with a default is a setting too. It runs after the built-in transforms,
    unless `transform_order` says otherwise. At temperature 0, the likeliest token is picked after
    it has run.

    Args:
        default: The value at which it is off. Its type is that of the setting.
        range: The least and the greatest value, for a number.
        needs_others: It reads `history.others`, so all of the experiment's `others` must run.
        needs_prompt: It reads `history.prompt`. Say so only if it does that in a method or in
            another module, since its own code and its functions are searched for the name.
        name: By default the function's.
        revision: Stored sets are then reused until this changes, whatever happens to the function.
    """

    def declare(function: Any) -> None:
        declared = Declaration("transform", function, name, ["logits", "value", "history"])
        settings = [declared.switch(default, range), *declared.own_settings()]
        apply = _adapters.for_transform(function, declared.defaults())

        def add_to(call: _core.Call) -> None:
            reads_prompt = bool(needs_prompt) or mentions(function, "prompt")
            call.add_transform(settings, apply, bool(needs_others), reads_prompt)

        declared.register(add_to, revision, ())

    return _apply(function, declare)


@overload
def constraint(
    function: F, /, *, default: Default, name: str | None = None, revision: str | int | None = None
) -> F: ...
@overload
def constraint(
    *,
    default: Default,
    fields: Sequence[str] = (),
    range: Range = ...,
    name: str | None = None,
    revision: str | int | None = None,
) -> Callable[[F], F]: ...
def constraint(
    function: Any = None,
    /,
    *,
    default: Default | None = None,
    fields: Sequence[str] = (),
    range: Range = UNBOUNDED,
    name: str | None = None,
    revision: str | int | None = None,
) -> Any:
    """Registers `def NAME(value, vocabulary)`, and a setting NAME that switches it on.

    The function, or class, gives the `ConstraintState` of the empty text. `vocabulary` holds the
    bytes of each token. Each further parameter with a default is a setting too.

    Args:
        default: The value at which it is off. Its type is that of the setting.
        fields: Fields of the prompt's record. The function gets a third argument, with their texts.
        range: The least and the greatest value, for a number.
        name: By default the function's.
        revision: Stored sets are then reused until this changes, whatever happens to the function.
    """

    def declare(function: Any) -> None:
        names = [fields] if isinstance(fields, str) else list(fields)
        receives = ["value", "vocabulary", *(["fields"] if names else [])]
        declared = Declaration("constraint", function, name, receives)
        # A grammar or a schema has commas, so on the command line they sweep nothing.
        settings = [declared.switch(default, range, True), *declared.own_settings(True)]
        start = _adapters.for_constraint(function, declared.name, default, declared.defaults())
        declared.register(
            lambda call: call.add_constraint(settings, names, start), revision, (default, names)
        )

    return _apply(function, declare)


@overload
def scorer(
    function: F,
    /,
    *,
    range: Range = ...,
    parallel: bool = False,
    revision: object = None,
    name: str | None = None,
) -> F: ...
@overload
def scorer(
    *, range: Range = ..., parallel: bool = False, revision: object = None, name: str | None = None
) -> Callable[[F], F]: ...
def scorer(
    function: Any = None,
    /,
    *,
    range: Range = UNBOUNDED,
    parallel: bool = False,
    revision: object = None,
    name: str | None = None,
) -> Any:
    """Registers `def NAME(sample)`, which returns a number, a Boolean or None.

    Its values are a column of the samples, which `select_by` and `correct_by` can name, and their
    mean is a metric. They are stored, and computed once for each distinct text of a prompt. If it
    reads more of a sample, such as a setting, they are computed once for each distinct sample.

    Args:
        range: Intervals are clipped to it.
        parallel: Calls it in one forked process for each of the run's threads. It then cannot
            change your variables, or use a GPU that is already in use.
        revision: Stands for its code and all that it reads. Change it to score again.
    """

    def declare(function: Any) -> None:
        declared = Declaration("scorer", function, name, ["sample"])
        if declared.name in ("prompt", "settings"):
            raise UserError(f"a scorer cannot be named {declared.name}, which every Sample has")
        calls, bounds = Scorer(function), checked_range(range)

        def add_to(call: _core.Call) -> None:
            call.add_scorer(declared.name, declared.summary, bounds, calls, bool(parallel))

        identity = (function if revision is None else str(revision),)
        register(Plugin("scorer", declared.name, function, add_to, identity))

    return _apply(function, declare)


@overload
def metric(
    function: F, /, *, range: Range = ..., depends_on_size: bool = False, name: str | None = None
) -> F: ...
@overload
def metric(
    *, range: Range = ..., depends_on_size: bool = False, name: str | None = None
) -> Callable[[F], F]: ...
def metric(
    function: Any = None,
    /,
    *,
    range: Range = UNBOUNDED,
    depends_on_size: bool = False,
    name: str | None = None,
) -> Any:
    """Registers `def NAME(samples)`, which returns a number for a `SampleSet`, or None.

    Intervals are clipped to `range`. With `depends_on_size`, only sets of one size are compared.
    """

    def declare(function: Any) -> None:
        declared = Declaration("metric", function, name, ["samples"])
        compute, bounds = _adapters.for_metric(function), checked_range(range)
        declared.register(
            lambda call: call.add_metric(
                declared.name, declared.summary, bounds, bool(depends_on_size), compute
            )
        )

    return _apply(function, declare)


@overload
def selector(function: F, /, *, name: str | None = None) -> F: ...
@overload
def selector(*, name: str | None = None) -> Callable[[F], F]: ...
def selector(function: Any = None, /, *, name: str | None = None) -> Any:
    """Registers `def NAME(samples)`, which returns one sample of a `SampleSet`, its index, or None.

    It is used when `select` names it.
    """

    def declare(function: Any) -> None:
        declared = Declaration("selector", function, name, ["samples"])
        choose = _adapters.for_selector(function)
        declared.register(lambda call: call.add_selector(declared.name, declared.summary, choose))

    return _apply(function, declare)
