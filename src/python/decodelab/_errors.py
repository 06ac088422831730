"""The exception and the warning of the package."""


class UserError(ValueError):
    """Something that the user can fix. The message names the place, the cause and the remedy."""

    __module__ = "decodelab"


class DecodelabWarning(UserWarning):
    """What the command line prints after `warning:`."""

    __module__ = "decodelab"


def blame(error: BaseException, who: str) -> str:
    """Notes which plug-in raised `error`, and returns the command line's message about it."""
    note = f"It was raised in {who}."
    if hasattr(error, "add_note"):  # From Python 3.11.
        error.add_note(note)
    if isinstance(error, UserError):
        message = f"{who}: {error}"
    else:
        message = f"{type(error).__name__} in {who}. A run keeps its finished work"
    return message.encode(errors="replace").decode()
