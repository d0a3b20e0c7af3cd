"""The `qpat` command."""
