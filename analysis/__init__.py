"""Loads decodelab's results into data frames, and draws them."""

from analysis.results import Results, load

__all__ = ["Results", "load"]
