# Zensical builds the manual, and reads MkDocs's format.
site_name: modalprob
site_description: The few features of X and Y that carry their dependence
strict: true

theme:
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # Types stand in the signatures, and "See `other`" stands for repeated parameters.
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - recipes.md
  - tutorials.md
  - guide.md
  - migrating.md
  - glossary.md
  - Kinds of data:
      - input.md
      - counts.md
      - continuous.md
      - many.md
      - additive.md
      - maps.md
      - gaussian.md
      - vectors.md
      - sparse.md
      - large.md
  - Inference and learning:
      - uncertainty.md
      - controls.md
      - validation.md
      - layers.md
      - pymc.md
      - learn.md
  - Theory:
      - mathematics.md
      - local.md
  - Reference:
      - reference/modalprob.md
      - reference/bases.md
      - reference/uncertainty.md
      - reference/local.md
      - reference/gaussian.md
      - reference/models.md
      - reference/learn.md
      - reference/neural.md
      - reference/datasets.md
  - Project:
      - upgrading.md
      - files.md
      - performance.md
      - comparisons.md
      - architecture.md
