site_name: napari-qpat
site_dir: build/site
strict: true
exclude_docs: "*.py"
hooks: [docs/generated.py]
validation:
  omitted_files: warn
  anchors: warn

theme:
  name: readthedocs
  highlightjs: false

markdown_extensions: [{toc: {permalink: true, toc_depth: 3}}]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            force_inspection: true
            docstring_options: {warnings: false}
            filters: ["!^_"]
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - index.md
  - installation.md
  - Tutorials: [tutorial.md, forearm.md, viewer.md, studies.md]
  - Guide:
      - formats.md
      - lab-files.md
      - reconstruction.md
      - arrays.md
      - ultrasound.md
      - quantifying.md
      - handheld.md
      - phantom.md
      - absorption.md
      - tissues.md
      - light.md
      - visibility.md
      - measuring.md
      - outlining.md
      - volumes.md
      - unmixing.md
      - dynamics.md
      - publishing.md
      - training.md
      - batches.md
  - Reference: [api.md, commands.md, settings.md, models.md, methods.md, figures.md, limits.md]
  - architecture.md
