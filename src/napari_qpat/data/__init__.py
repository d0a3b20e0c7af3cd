"""The things that every step works on: probes, scans, grids, images, and their history."""
