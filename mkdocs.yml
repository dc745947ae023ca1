site_name: graphpool
site_dir: build/site
# The pages then also open straight from the disk.
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences

hooks: [scripts/command_reference.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [build/typed]
          options:
            extensions: [scripts/docstring_examples.py]
            show_root_heading: true
            show_source: false
            show_bases: false
            show_overloads: false
            separate_signature: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options: { warnings: false }

nav:
  - Quickstart: index.md
  - Tutorial: tutorial.md
  - Results: accuracy.md
  - How to:
      - Work in Python: python.md
      - Train: training.md
      - Tune the encoder: best.md
      - Start with few labels, or none: few-labels.md
      - Check a model and its labels: checking.md
      - Decide which answers to review: review.md
      - Explain an answer: explanations.md
      - Compare and tune: experiments.md
      - Run a model cheaply: deploying.md
      - Run large jobs: scale.md
      - Serve: serving.md
      - Use Hugging Face tools: workflows.md
  - Reference:
      - Python interface: reference/interface.md
      - Commands: reference/commands.md
      - Data: data.md
      - Models: models.md
      - Speed and memory: performance.md
  - Contributing: contributing.md
