"""Gathering and scattering along rays, on the CPU or a GPU."""
