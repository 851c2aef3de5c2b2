site_name: vanishing
site_description: "Vanishing Component Analysis: find the polynomial equations that points satisfy"

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/wide-table.md
      - tutorials/formula.md
      - tutorials/magnetometer.md
      - tutorials/classifier-in-c.md
      - tutorials/sensor-in-c.md
      - tutorials/watch-a-table.md
  - Guide:
      - discovery.md
      - formulas.md
      - classifier.md
      - regressor.md
      - categories-and-gaps.md
      - unknown.md
      - outliers.md
      - settings.md
      - export.md
      - microcontrollers.md
      - large-data.md
      - monomial-methods.md
      - kernels.md
  - Reference:
      - api.md
      - command-line.md
      - files.md
      - model-format.md
  - Background:
      - method.md
      - reproductions.md
      - architecture.md
  - Benchmarks:
      - benchmarks/classifier.md
      - benchmarks/regressor.md
      - benchmarks/microcontrollers.md
      - benchmarks/fit.md
      - benchmarks/discovery.md
      - benchmarks/formulas.md
      - benchmarks/outliers.md
      - benchmarks/commands.md
      - benchmarks/large-data.md
      - benchmarks/monomial-methods.md
      - benchmarks/kernels.md

# With --strict, a page left out of the nav or a link to a lost heading fails the build.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_", "!_$"] # Fitted attributes are listed in their class's docstring.
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
