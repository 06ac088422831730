"""Whether a function's code has a name in it.

A plug-in that reads its prompt must be decoded again when the record changes, and others need not.
"""

import inspect
import types
from collections.abc import Iterator


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def mentions(function: object, name: str) -> bool:
    """It follows the calls to functions of the same module, but into no class."""
    waiting = [function]
    seen = set()
    while waiting:
        found = waiting.pop()
        each = inspect.unwrap(found) if inspect.isfunction(found) else None
        if not isinstance(each, types.FunctionType) or each in seen:
            continue
        seen.add(each)
        names = set(_names_in(each.__code__))
        if name in names:
            return True
        used = [each.__globals__.get(other) for other in names]
        waiting += [u for u in used if inspect.isfunction(u) and u.__module__ == each.__module__]
    return False
