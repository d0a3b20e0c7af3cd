name: napari-qpat
display_name: qPAT
categories: [Annotation, Image Processing, Measurement, IO]
contributions:
  commands:
    - id: napari-qpat.read
      title: Open a photoacoustic scan or image
      python_name: napari_qpat.gui.hooks:get_reader
    - id: napari-qpat.write
      title: Save with coordinates, units and provenance
      python_name: napari_qpat.gui.hooks:write_layers
    - id: napari-qpat.phantom
      title: A simulated phantom in a ring scanner
      python_name: napari_qpat.gui.hooks:phantom
    - id: napari-qpat.reconstruct
      title: Reconstruct
      python_name: napari_qpat.gui.reconstruct:ReconstructPanel
    - id: napari-qpat.infer
      title: Infer
      python_name: napari_qpat.gui.infer:InferPanel
    - id: napari-qpat.measure
      title: Measure
      python_name: napari_qpat.gui.measure:MeasurePanel
  readers:
    - command: napari-qpat.read
      accepts_directories: true
      filename_patterns: ["*.msot", "*.hdf5", "*.h5", "*.nc", "*.mat", "*.npy", "*.npz", "*.tif", "*.tiff"]
  writers:
    - command: napari-qpat.write
      display_name: qPAT images
      layer_types: ["image*", "labels*"]
      filename_extensions: [".nc", ".ome.tif", ".mat"]
  sample_data:
    - command: napari-qpat.phantom
      key: phantom
      display_name: Phantom in a ring scanner
  widgets:
    - command: napari-qpat.reconstruct
      display_name: Reconstruct
    - command: napari-qpat.infer
      display_name: Infer
    - command: napari-qpat.measure
      display_name: Measure
  menus:
    napari/layers/measure:
      - command: napari-qpat.measure
