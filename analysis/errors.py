"""Failures, in words that name their cause."""


class AnalysisError(Exception):
    """Its message is meant for the user as it stands."""


def describe(error: Exception) -> str:
    if isinstance(error, AnalysisError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Python ran out of memory"
    return f"{type(error).__name__}: {error}"
