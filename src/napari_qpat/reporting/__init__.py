"""Plots, figures, reports and descriptions in words."""
