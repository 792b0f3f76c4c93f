"""Plots, reports, the papers' tables and the command line.

Each name in ``__init__.pyi`` loads on first use, so that ``riverside --help`` answers at once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
