site_name: jaxcorr
site_description: Optical flow, stereo and multi-view stereo in JAX
site_dir: build/manual
strict: true
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: readthedocs
  navigation_depth: 3
markdown_extensions:
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options:
              warn_missing_types: false
              returns_multiple_items: false
              returns_named_value: false
            merge_init_into_class: true
            separate_signature: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
nav:
  - index.md
  - Start:
      - methods.md
      - coming-from.md
      - command-line.md
      - python.md
  - Tasks:
      - large-motion.md
      - video.md
      - tracking.md
      - motion.md
      - stereo-rigs.md
      - multi-view.md
      - evaluation.md
      - deployment.md
  - Models:
      - networks.md
      - flow-networks.md
      - dc-flow.md
      - patchmatch.md
      - stereo-networks.md
      - mvs-networks.md
      - learned-sweep.md
      - solvers-as-layers.md
  - Learning:
      - training.md
      - unsupervised.md
      - mvs-adaptation.md
      - training-data.md
      - own-model.md
      - clusters.md
  - Reference:
      - conventions.md
      - files.md
      - benchmarks.md
      - architecture.md
  - API:
      - api/estimators.md
      - api/ops.md
      - api/solvers.md
      - api/networks.md
      - api/training.md
      - api/files.md
