"""Says which mathematical answers are right, and which are equal, by math-verify's equality.

decoding/answers/math_verify.cc runs it. Each line of its input has the references of one question,
its distinct answers and their time limit. It prints one line for each answer. If an answer takes
too long, a timer ends this process, and the parent starts another without that answer.
"""

import contextlib
import dataclasses
import functools
import importlib.util
import json
import logging
import re
import signal
import sys
from collections.abc import Hashable
from typing import Any

from limits import limit_this_process

MOST_MEMORY = 2 << 30

LATEX_FOR_SIGN = {"°": r"^\circ", "**": "^", "²": "^2", "³": "^3", "−": "-", "∞": r"\infty "}
IN_BRACKETS = r"\((?:[^()]|\([^()]*\))*\)"
PLAIN_ROOT = re.compile(rf"(?:√|(?<![\\a-z])sqrt)\s*(\d+|[a-z]|{IN_BRACKETS})")
PLAIN_POWER = re.compile(rf"\^({IN_BRACKETS})")
PLAIN_PI = re.compile(r"(?<![\\a-z])pi\b")
BASE = re.compile(r"\d_\{?(\d+)")
HALF_OF_DAY = re.compile(r"\b([ap])\.?m\b")
# math-verify would drop the t of 4t, as a unit.
ENDS_IN_VARIABLE = re.compile(r"[\d})][a-z]$")


def as_latex(answer: str) -> str:
    """Models also write mathematics as Python does, and with Unicode's signs."""
    for sign, latex in LATEX_FOR_SIGN.items():
        answer = answer.replace(sign, latex)
    answer = PLAIN_POWER.sub(r"^{\1}", answer)
    answer = PLAIN_ROOT.sub(r"\\sqrt{\1}", answer)
    return PLAIN_PI.sub(r"\\pi ", answer)


@functools.lru_cache(maxsize=4096)
def parse(answer: str) -> list[Any]:
    """The answer as SymPy's expression, if it is one, and then as normalised text."""
    import math_verify

    config = math_verify.LatexExtractionConfig(boxed_match_priority=0)
    if ENDS_IN_VARIABLE.search(answer):
        without_units = dataclasses.replace(config.normalization_config, units=False)
        config = dataclasses.replace(config, normalization_config=without_units)
    boxed = rf"\boxed{{{as_latex(answer)}}}"
    return list(
        math_verify.parse(boxed, [config], extraction_mode="first_match", parsing_timeout=None)
    )


def differ_plainly(reference: str, answer: str) -> bool:
    """math-verify overlooks the base of 52_8, the p.m. of a time, and all that is tiny."""
    for pattern in (BASE, HALF_OF_DAY):
        ours, theirs = pattern.findall(reference), pattern.findall(answer)
        if ours and theirs and ours != theirs:
            return True
    values = [next(iter(parse(text)), None) for text in (reference, answer)]
    if "%" in reference + answer or not all(getattr(each, "is_number", False) for each in values):
        return False
    first, second = (each.evalf() for each in values if each is not None)
    both_are_finite = first.is_finite and second.is_finite
    return bool(both_are_finite and abs(first - second) > 1e-4 * abs(first) > 0)


def are_equal(reference: str, answer: str) -> bool:
    import math_verify

    if reference == answer:
        return True
    is_verified = math_verify.verify(parse(reference), parse(answer), timeout_seconds=None)
    return bool(is_verified) and not differ_plainly(reference, answer)


def signature(value: Any) -> Hashable:
    """What equal expressions share, so that an answer is compared with few others."""
    import sympy

    if isinstance(value, sympy.Equality) and value.lhs.is_Symbol:
        return signature(value.rhs)
    if isinstance(value, sympy.MatrixBase):
        return tuple(map(signature, value))
    if isinstance(value, sympy.Expr):
        # Each variable gets a value that follows from its name, and is no special number.
        point = {
            each: sympy.Float(0.37 + sum(map(ord, str(each))) / 101) for each in value.free_symbols
        }
        try:
            number = complex(value.evalf(subs=point))
        except Exception:  # SymPy fails in many ways on what has no value.
            return str(value)
        return f"{number.real:.4g} {number.imag:.4g}"
    if isinstance(value, sympy.Basic):
        return frozenset(map(signature, value.args))
    return str(value)


class Question:
    def __init__(self, references: list[str]) -> None:
        self._references = references
        self._wrong: dict[Hashable, list[str]] = {}

    def judge(self, answer: str) -> tuple[bool, str]:
        """Whether it is right, and the spelling of all the answers that equal it."""
        if answer in self._references:
            return True, answer
        for reference in self._references:
            if are_equal(reference, answer):
                return True, reference
        alike = self._wrong.setdefault(signature(next(iter(parse(answer)), answer)), [])
        # Only the latest few are tried, so that the time stays linear in the number of answers.
        for other in alike[-4:]:
            if are_equal(other, answer):
                return False, other
        alike.append(answer)
        return False, answer


def main() -> None:
    if importlib.util.find_spec("math_verify") is None:
        raise ModuleNotFoundError(name="math-verify")
    limit_this_process(MOST_MEMORY)
    logging.disable()  # math-verify warns that its own timers are off.
    for line in sys.stdin.buffer:
        parse("0")  # The library is loaded before any answer's time starts.
        request = json.loads(line)
        question = Question(request["references"])
        for answer in request["answers"]:
            signal.setitimer(signal.ITIMER_PROF, request["seconds"])
            verdict: dict[str, object] = {"is_right": None, "spelling": answer}
            with contextlib.suppress(Exception):  # Such as a lack of memory. It stays unjudged.
                verdict["is_right"], verdict["spelling"] = question.judge(answer)
            signal.setitimer(signal.ITIMER_PROF, 0)
            print(json.dumps(verdict), flush=True)
