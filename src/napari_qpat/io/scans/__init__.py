"""Formats of signals."""
