"""Exact and fast experiments on how language models decode.

    import decodelab as dl

    results = dl.run({"prompts": ["The sea"], "sweep": {"temperature": [0.5, 1]}})
    results.summary

`run`, `plan`, `analyze`, `load` and `check` work on experiments, and `LanguageModel` on one prompt
at a time. `model` takes a model that is in memory. `strategy`, `transform`, `constraint`, `scorer`,
`metric` and `selector` turn your own functions into plug-ins.
"""

from typing import TYPE_CHECKING

from . import _core
from ._commands import Check, CheckReport, Plan, analyze, check, load, plan, run
from ._core import Candidate, Distribution, Noise, Prefix
from ._decorators import constraint, metric, scorer, selector, strategy, transform
from ._errors import DecodelabWarning, UserError
from ._in_memory import Model, model
from ._inputs import ConstraintState, History, Prompt, Sample, SampleSet
from ._model import LanguageModel
from ._registry import forget
from ._search import Search

if TYPE_CHECKING:
    from ._results import Results
else:

    def __getattr__(name):
        # pandas takes longer to import than most commands take to run.
        if name == "Results":
            from ._results import Results

            return Results
        raise AttributeError(f"module 'decodelab' has no attribute '{name}'")


__version__ = _core.version()
__all__ = [
    "Candidate",
    "Check",
    "CheckReport",
    "ConstraintState",
    "DecodelabWarning",
    "Distribution",
    "History",
    "LanguageModel",
    "Model",
    "Noise",
    "Plan",
    "Prefix",
    "Prompt",
    "Results",
    "Sample",
    "SampleSet",
    "Search",
    "UserError",
    "analyze",
    "check",
    "constraint",
    "forget",
    "load",
    "metric",
    "model",
    "plan",
    "run",
    "scorer",
    "selector",
    "strategy",
    "transform",
]
