"""Python imports this as it starts, because warpdiff puts this folder first on PYTHONPATH."""

import importlib.machinery
import importlib.util
import os
import sys

import _warpdiff

_warpdiff.start()

# The environment's own file of this name would have run, had this one not hidden it.
_others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", _others)
if _hidden and _hidden.loader:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
