# `make docs` builds the manual as a site. Any warning, such as a broken link, fails the build.
site_name: tritune
strict: true
use_directory_urls: false # so that the pages also work as local files
hooks: [scripts/site_hooks.py]
exclude_docs: requirements.txt
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [site.css, code.css]
markdown_extensions:
  - codehilite: { guess_lang: false }
  - toc: { permalink: true }
validation:
  nav:
    omitted_files: info
  links:
    absolute_links: warn
    anchors: warn
    unrecognized_links: warn
not_in_nav: /source/
nav:
  - Start:
      - Overview: index.md
      - Installing: install.md
      - Tutorial: tutorial.md
  - How to:
      - Speed up a library: libraries.md
      - My config was rejected: rejected.md
      - Serve with changing shapes: serving.md
      - Search a large space: search.md
      - Tune on a cluster and deploy: cluster.md
      - Ship a bundle: bundles.md
      - Check a matmul with cuBLASLt: matmul.md
  - Front ends:
      - PyTorch: python.md
      - JAX: jax.md
      - Pallas: pallas.md
      - C: c.md
      - The command: cli.md
      - AMD GPUs: amd.md
  - Explanation:
      - How tuning works: tuning.md
      - The store, captures and shards: deployment.md
      - Performance: performance.md
  - Reference:
      - Python: reference-python.md
      - C: reference-c.md
      - Settings: settings.md
      - File formats: formats.md
      - Glossary: glossary.md
  - Internals:
      - Architecture: architecture.md
      - Contributing: contributing.md
