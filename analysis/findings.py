"""The sentences that the program wrote about a results folder."""

import json
from typing import Any

from .errors import AnalysisError
from .results import Results


def read_findings(results: Results) -> dict[str, Any]:
    """A folder from the first release has only findings.txt, which is given as `text`."""
    text = results.text("findings.json")
    if not text:
        return {"text": results.text("findings.txt")}
    try:
        findings = json.loads(text)
        needed = {key: findings[key] for key in ("groups", "notes", "warnings")}
    except (ValueError, KeyError, TypeError) as error:
        path = results.folder / "findings.json"
        raise AnalysisError(f"{path} is damaged; `decodelab analyze` writes it again") from error
    return needed | {"question": findings.get("question"), "answer": findings.get("answer", [])}


def answer_metric(results: Results) -> str | None:
    """The metric that the answer is about."""
    answer = read_findings(results).get("answer")
    return str(answer[0]["metric"]) if answer else None
