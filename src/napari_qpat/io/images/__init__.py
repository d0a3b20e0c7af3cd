"""Formats of images."""
