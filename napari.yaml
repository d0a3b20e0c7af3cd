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
      python_name: napari_qpat.gui.layer_files:write_layers
    - id: napari-qpat.phantom
      title: A simulated phantom in a ring scanner
      python_name: napari_qpat.gui.samples:phantom
    - id: napari-qpat.quantify
      title: "Quantify: µa and sO₂ from the signals"
      python_name: napari_qpat.gui.quantify:QuantifyPanel
    - id: napari-qpat.calibrate
      title: "Calibrate: a scanner, on known phantoms"
      python_name: napari_qpat.gui.calibrate:CalibratePanel
    - id: napari-qpat.reconstruct
      title: "Reconstruct: an image from the signals"
      python_name: napari_qpat.gui.reconstruct:ReconstructPanel
    - id: napari-qpat.infer
      title: "Infer: µa or structure from an image"
      python_name: napari_qpat.gui.infer:InferPanel
    - id: napari-qpat.measure
      title: "Measure: tables and plots of tissues"
      python_name: napari_qpat.gui.measure:MeasurePanel
    - id: napari-qpat.dynamics
      title: "Dynamics: a gas challenge or a dye"
      python_name: napari_qpat.gui.dynamics:DynamicsPanel
    - id: napari-qpat.figures
      title: "Figures: pictures, movies and methods"
      python_name: napari_qpat.gui.figures:FiguresPanel
    - id: napari-qpat.register
      title: "Register: a photograph onto an image"
      python_name: napari_qpat.gui.register:RegisterPanel
    - id: napari-qpat.train
      title: "Train: a network on your examples"
      python_name: napari_qpat.gui.train:TrainPanel
    - id: napari-qpat.batch
      title: "Batch: the same steps on many scans"
      python_name: napari_qpat.gui.batch:BatchPanel
    - id: napari-qpat.study
      title: "Study: review scans, compare groups"
      python_name: napari_qpat.gui.study:StudyPanel
    - id: napari-qpat.leaf
      title: A simulated leaf under a linear probe, with its photograph
      python_name: napari_qpat.gui.samples:leaf
    - id: napari-qpat.write_scan
      title: Save a scan's signals as IPASC
      python_name: napari_qpat.gui.layer_files:write_scan_layer
    - id: napari-qpat.read_work
      title: Open saved work
      python_name: napari_qpat.gui.workspace:get_reader
    - id: napari-qpat.body
      title: A simulated breathing body at five wavelengths
      python_name: napari_qpat.gui.samples:body
    - id: napari-qpat.calibration_phantoms
      title: Two simulated phantoms to calibrate a scanner on
      python_name: napari_qpat.gui.samples:calibration_phantoms
    - id: napari-qpat.mouse
      title: A simulated mouse in the scanner of the calibration phantoms
      python_name: napari_qpat.gui.samples:mouse
    - id: napari-qpat.forearm
      title: A simulated forearm under a linear probe, at five wavelengths
      python_name: napari_qpat.gui.samples:forearm
    - id: napari-qpat.bowl
      title: Simulated vessels in a bowl of elements, as a volume
      python_name: napari_qpat.gui.samples:bowl
  readers:
    - command: napari-qpat.read_work
      filename_patterns: ["*.qpat"]
    - command: napari-qpat.read
      accepts_directories: true
      filename_patterns: ["*.msot", "*.hdf5", "*.h5", "*.nc", "*.mat", "*.npy", "*.npz", "*.tif", "*.tiff", "*.nii", "*.nii.gz", "*.jnii", "*.mc2", "*.dat", "*.bin", "*.raw", "*.rf", "*.txt", "*.csv", "*.tsv"]
  writers:
    # napari offers first the writers that take the fewest kinds of layer, hence three of them.
    - command: napari-qpat.write
      display_name: images
      layer_types: ["image+"]
      filename_extensions: [".nc", ".ome.tif", ".tif", ".tiff", ".nii", ".nii.gz", ".mat"]
    - command: napari-qpat.write
      display_name: labels
      layer_types: ["labels+"]
      filename_extensions: [".nc", ".ome.tif", ".tif", ".tiff", ".nii", ".nii.gz", ".mat"]
    - command: napari-qpat.write
      display_name: images and labels
      layer_types: ["image+", "labels+"]
      filename_extensions: [".nc", ".ome.tif", ".tif", ".tiff", ".nii", ".nii.gz", ".mat"]
    - command: napari-qpat.write_scan
      display_name: IPASC signals
      layer_types: [image]
      filename_extensions: [".hdf5"]
  sample_data:
    - command: napari-qpat.calibration_phantoms
      key: calibration_phantoms
      display_name: Two calibration phantoms
    - command: napari-qpat.mouse
      key: mouse
      display_name: Mouse in the phantoms' scanner
    - command: napari-qpat.forearm
      key: forearm
      display_name: Forearm under a linear probe
    - command: napari-qpat.leaf
      key: leaf
      display_name: Leaf under a linear probe
    - command: napari-qpat.phantom
      key: phantom
      display_name: Phantom in a ring scanner
    - command: napari-qpat.body
      key: body
      display_name: Breathing body at five wavelengths
    - command: napari-qpat.bowl
      key: bowl
      display_name: Vessels in a bowl, in 3-D
  # In the order of their tabs. A command's title heads its panel.
  widgets:
    - command: napari-qpat.quantify
      display_name: Quantify
      tabify: true
    - command: napari-qpat.calibrate
      display_name: Calibrate
      tabify: true
    - command: napari-qpat.reconstruct
      display_name: Reconstruct
      tabify: true
    - command: napari-qpat.infer
      display_name: Infer
      tabify: true
    - command: napari-qpat.measure
      display_name: Measure
      tabify: true
    - command: napari-qpat.dynamics
      display_name: Dynamics
      tabify: true
    - command: napari-qpat.figures
      display_name: Figures
      tabify: true
    - command: napari-qpat.register
      display_name: Register
      tabify: true
    - command: napari-qpat.train
      display_name: Train
      tabify: true
    - command: napari-qpat.batch
      display_name: Batch
      tabify: true
    - command: napari-qpat.study
      display_name: Study
      tabify: true
  menus:
    napari/layers/register:
      - command: napari-qpat.register
    napari/layers/measure:
      - command: napari-qpat.quantify
      - command: napari-qpat.measure
      - command: napari-qpat.dynamics
