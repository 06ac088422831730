"""Runs one of the library's child processes: python child MODULE ARGUMENT...

This folder is no part of the package, so that a chat needs only jinja2, and starts quickly.
"""

import importlib
import sys

importlib.import_module(sys.argv.pop(1)).main()
