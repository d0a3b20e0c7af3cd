"""Quantitative photoacoustic tomography: from a scanner's file to absorption per tissue.

The public names are listed in ``__init__.pyi``. Each loads its module on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
