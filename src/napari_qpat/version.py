"""The package's version, which every result records."""

__version__ = "0.1.0"
