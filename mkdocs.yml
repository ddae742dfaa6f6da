site_name: byzlab
site_description: Federated learning under Byzantine attack
strict: true
use_directory_urls: false # so that the built site also opens from a folder
exclude_docs: |
  /boards.py
  /hooks.py
  /reproductions/
  __pycache__/
hooks: [docs/hooks.py]
validation:
  omitted_files: info # The hooks list them under "More".
  anchors: warn

theme:
  name: material
  font: false # It would be fetched from the network.
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            separate_signature: true
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

nav:
  - index.md
  - tutorial.md
  - How to:
      - audit.md
      - planner.md
      - unrolled.md
      - flcert.md
      - leaderboard.md
      - running.md
      - sweeps.md
      - clusters.md
      - gpu.md
      - reports.md
      - artifacts.md
      - adding-a-defence.md
      - existing-code.md
      - own-loop.md
      - attacks.md
      - backdoors.md
      - repair.md
      - scenarios.md
      - data.md
      - text.md
      - pretrained.md
      - objectives.md
      - training.md
      - personal.md
      - compression.md
      - variance-reduction.md
      - privacy.md
      - selection.md
      - evaluation.md
      - measures.md
      - protocol.md
      - server.md
      - gossip.md
      - network.md
      - flower.md
  - Reference:
      - options.md
      - defences.md
      - metrics.md
      - results.md
      - api.md
      - architecture.md
  - Results:
      - leaderboard-tables.md
      - history-trust.md
      - history-guard.md
      - attack-claims.md
      - tasks.md
      - reproductions.md
      - reproduction-tables.md
      - speed.md
