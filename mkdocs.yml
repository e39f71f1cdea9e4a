site_name: bnnprior
site_description: See what a Bayesian neural network's prior does on your data, and mend it
theme: readthedocs
use_directory_urls: false
strict: true

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_signature_annotations: true
            separate_signature: true
            merge_init_into_class: true
            members_order: source
            docstring_section_style: list
            docstring_options:
              warn_unknown_params: false

nav:
  - index.md
  - tutorial.md
  - How to:
      - command-line.md
      - tables.md
      - models.md
      - priors.md
      - tuning.md
      - fitting.md
      - posteriors.md
      - design.md
      - trained-weights.md
      - large-jobs.md
  - Reference:
      - report.md
      - advice.md
      - api.md
      - benchmarks.md
  - Studies:
      - width-and-depth.md
      - dependence.md
      - posterior-findings.md
      - papers.md
  - Methods:
      - evidence.md
      - theory.md
      - draws.md
      - estimators.md
      - exact-laws.md
      - probe.md
  - architecture.md
