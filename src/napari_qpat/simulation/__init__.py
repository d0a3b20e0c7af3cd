"""Phantoms, their scans, and training sets."""
