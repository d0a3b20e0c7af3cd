"""napari hooks and panels. No other package imports napari or Qt."""
