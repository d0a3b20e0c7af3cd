name: napari-qpat
