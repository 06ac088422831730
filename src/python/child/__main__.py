"""The library's child process: python child TASK, where TASK is a module here.

This folder is no part of the package, so a task imports only what it needs, and starts quickly.
"""

import importlib
import signal
import sys

from replies import Refusal, tell

signal.signal(signal.SIGINT, signal.SIG_DFL)  # The parent reports the interruption.
try:
    importlib.import_module(sys.argv[1]).main()
except Refusal as refusal:
    tell("refuse", str(refusal))
except ModuleNotFoundError as error:
    tell("lack", str(error.name).partition(".")[0])
