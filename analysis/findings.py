"""The sentences that the program wrote about a results folder."""

from typing import Any

from .results import Results


def read_findings(results: Results) -> dict[str, Any]:
    """A folder of format 1 has only findings.txt, which is given as `text`."""
    if not results.text("findings.json"):
        return {"text": results.text("findings.txt")}
    return results.parse("findings.json", "groups", "notes", "warnings")


def answer_metric(results: Results) -> str | None:
    """The metric that the answer is about."""
    answer = read_findings(results).get("answer")
    return str(answer[0]["metric"]) if answer else None
