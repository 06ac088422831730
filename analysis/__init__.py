"""Loads decodelab's results into data frames, and draws them."""

from .results import Results, load

__all__ = ["Results", "load"]
