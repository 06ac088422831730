"""A progress bar in a notebook. Elsewhere the library writes its own, to stderr."""

import html
import sys
from typing import Any


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class NotebookBar:
    def __init__(self) -> None:
        self._handle: Any = None
        self._text = ""

    def show(self, text: str, share: float) -> None:
        """An empty text hides the bar."""
        if text == self._text:
            return
        self._text = text
        bar = f'<progress value="{share:.3f}"></progress> {html.escape(text)}' if text else ""
        bundle = {"text/html": bar, "text/plain": text}
        if self._handle is None:
            display = sys.modules["IPython.display"].display
            self._handle = display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)
