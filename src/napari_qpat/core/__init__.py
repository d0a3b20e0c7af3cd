"""What every other package shares: scans, grids, images, settings, errors and progress."""
