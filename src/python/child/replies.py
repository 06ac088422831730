"""What a task prints for the library, which reads it in base/system/python_child.cc.

Each line is a JSON value that the task's own reader understands, or else ! and a message for the
user.
"""

import json


class Refusal(Exception):
    """Bad input. Its text names the place, the value and the remedy."""


def send(value: object) -> None:
    print(json.dumps(value), flush=True)


def tell(kind: str, text: str) -> None:
    """`kind` is "warn" for what bears on the results, and "notify" for what does not."""
    print("!" + json.dumps([kind, text]), flush=True)
