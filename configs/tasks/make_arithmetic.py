"""Makes arithmetic.jsonl: word problems of one or two steps, each with a whole answer."""

from __future__ import annotations

import argparse
import itertools
import json
import operator
import random
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

# No number in a question is 1, so every noun that follows one is plural.
SMALL = range(2, 10)
MEDIUM = range(2, 21)
LARGE = range(10, 51)

OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}


class Template(NamedTuple):
    operators: str  # One for each step, applied from left to right.
    ranges: tuple[range, ...]  # One for each {} of the question.
    question: str


TEMPLATES = [
    Template(
        "+",
        (LARGE, MEDIUM),
        "A baker sells {} loaves in the morning and {} loaves in the afternoon. "
        "How many loaves does the baker sell in all?",
    ),
    Template(
        "+-",
        (MEDIUM, MEDIUM, MEDIUM),
        "A bus is carrying {} passengers. At a stop, {} passengers get on and {} get off. "
        "How many passengers are on the bus now?",
    ),
    Template(
        "-",
        (LARGE, MEDIUM),
        "A farmer has {} sheep and sells {} of them. How many sheep does the farmer have left?",
    ),
    Template(
        "*+",
        (SMALL, SMALL, MEDIUM),
        "A teacher has {} boxes of {} pencils each, and {} loose pencils. "
        "How many pencils does the teacher have in all?",
    ),
    Template(
        "*",
        (SMALL, SMALL),
        "A gardener plants {} rows of tulips, with {} tulips in each row. "
        "How many tulips does the gardener plant?",
    ),
    Template(
        "-/",
        (LARGE, SMALL, SMALL),
        "A florist has {} roses, throws away {} of them and ties the rest into bunches of {}. "
        "How many bunches does the florist make?",
    ),
    Template(
        "/",
        (LARGE, SMALL),
        "A coach splits {} players into {} teams of equal size. How many players are on each team?",
    ),
    Template(
        "+*",
        (SMALL, SMALL, SMALL),
        "A courier cycles {} miles every morning and {} miles every afternoon. "
        "How many miles does the courier cycle in {} days?",
    ),
    Template(
        "+",
        (MEDIUM, MEDIUM),
        "A shelf holds {} books. A librarian puts {} more books on it. "
        "How many books are on the shelf now?",
    ),
    Template(
        "--",
        (LARGE, MEDIUM, SMALL),
        "A tailor has {} buttons, and sews {} of them onto a coat and {} onto a shirt. "
        "How many buttons are left over?",
    ),
    Template(
        "-",
        (LARGE, MEDIUM),
        "An oak is {} feet tall and a birch is {} feet tall. "
        "How many feet taller is the oak than the birch?",
    ),
    Template(
        "*-",
        (SMALL, SMALL, MEDIUM),
        "A cook buys {} bags of {} onions each, and uses {} of the onions in a soup. "
        "How many onions are left?",
    ),
    Template(
        "*",
        (MEDIUM, SMALL),
        "A ferry ticket costs {} dollars. How many dollars do {} tickets cost?",
    ),
    Template(
        "+/",
        (MEDIUM, MEDIUM, SMALL),
        "A grocer has {} red apples and {} green apples, and puts them all into {} baskets, "
        "with the same number in each. How many apples are in each basket?",
    ),
    Template(
        "/",
        (LARGE, SMALL),
        "A potter packs {} mugs into crates, with {} mugs in each crate. "
        "How many crates does the potter fill?",
    ),
    Template(
        "/*",
        (LARGE, SMALL, SMALL),
        "A beekeeper packs {} jars of honey into boxes of {}, and sells every box for {} dollars. "
        "How many dollars does the beekeeper receive?",
    ),
]


def solve(operators: str, numbers: Sequence[int]) -> int | None:
    """The answer, or None if a step would give a negative number or a fraction."""
    value = numbers[0]
    for step, symbol in enumerate(operators, 1):
        number = numbers[step]
        if (symbol == "-" and number > value) or (symbol == "/" and value % number != 0):
            return None
        value = OPERATIONS[symbol](value, number)
    return value


def expression(operators: str, numbers: Sequence[int]) -> str:
    """The calculation, with brackets only where it needs them."""
    text = f"{numbers[0]} {operators[0]} {numbers[1]}"
    if len(operators) == 1:
        return text
    if operators[0] in "+-" and operators[1] in "*/":
        text = f"({text})"
    return f"{text} {operators[1]} {numbers[2]}"


def solution(operators: str, numbers: Sequence[int]) -> str:
    """The worked answer: one line for each step, and then one that announces the result."""
    value, lines = numbers[0], []
    for step, symbol in enumerate(operators, 1):
        result = OPERATIONS[symbol](value, numbers[step])
        lines.append(f"{value} {symbol} {numbers[step]} = {result}")
        value = result
    return "\n".join([*lines, f"The answer is {value}."])


def usable_numbers(template: Template) -> list[tuple[int, ...]]:
    """Every way to fill a template in, except those whose answer is 0 or could be copied."""
    return [
        numbers
        for numbers in itertools.product(*template.ranges)
        if solve(template.operators, numbers) not in (None, 0, *numbers)
    ]


def take_one(pool: list[tuple[int, ...]], generator: random.Random) -> tuple[int, ...]:
    """Removes a random item. Only random() is promised not to change between Python versions."""
    return pool.pop(int(generator.random() * len(pool)))


def make(seed: int, count: int) -> str:
    """Distinct problems as JSON Lines. The templates take turns, each until it is used up."""
    pools = {template: usable_numbers(template) for template in TEMPLATES}
    most = sum(len(pool) for pool in pools.values())
    if not 1 <= count <= most:
        raise ValueError(f"--count must be from 1 to {most}, the number of distinct problems")
    generator = random.Random(seed)
    turns = (template for template in itertools.cycle(TEMPLATES) if pools[template])
    lines = []
    for index, template in enumerate(itertools.islice(turns, count), 1):
        numbers = take_one(pools[template], generator)
        record = {
            "id": f"arithmetic-{index:03}",
            "steps": len(template.operators),
            "expression": expression(template.operators, numbers),
            "prompt": template.question.format(*numbers),
            "reference": str(solve(template.operators, numbers)),
            "solution": solution(template.operators, numbers),
        }
        lines.append(json.dumps(record) + "\n")
    return "".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "output",
        nargs="?",
        type=Path,
        default=Path(__file__).with_name("arithmetic.jsonl"),
        help="by default arithmetic.jsonl, beside this script",
    )
    parser.add_argument("--seed", type=int, default=0, help="by default 0")
    parser.add_argument("--count", type=int, default=200, help="by default 200")
    arguments = parser.parse_args()
    if arguments.seed < 0:  # Random would drop its sign, and repeat another seed's problems.
        sys.exit("--seed must not be negative")
    try:
        arguments.output.write_bytes(make(arguments.seed, arguments.count).encode())
    except ValueError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"cannot write {arguments.output} ({error.strerror})")
    print(f"Wrote {arguments.output}")


if __name__ == "__main__":
    main()
