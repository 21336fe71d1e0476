site_name: SwarmLens
site_description: Run groups of language-model agents, record every call, and learn why they believed what they did.
strict: true
use_directory_urls: false # The built site then opens from disk.
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks:
  - docs/site.py
exclude_docs: |
  site.py
  __pycache__/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: null
            heading_level: 3
            show_bases: false
            show_if_no_docstring: true
            show_source: false
nav:
  - Home: index.md
  - Guides:
      - guides/rerun-a-study.md
      - guides/find-a-cause.md
      - guides/test-a-defence.md
      - guides/write-a-game.md
      - tutorial.md
  - Running studies:
      - studies.md
      - models.md
      - local-models.md
      - cost.md
      - prompts.md
      - search.md
  - Your own agents:
      - programs.md
      - logs.md
      - your-own-game.md
  - Causes and defences:
      - explain.md
      - interventions.md
      - defences.md
  - Results:
      - results.md
      - report.md
      - labelling.md
      - sharing.md
  - The built-in games:
      - flag-game.md
      - naming-game.md
      - false-claims.md
      - treasure.md
      - theory.md
      - simulated-agents.md
      - twins.md
  - Evidence:
      - evidence/index.md
      - evidence/intervals.md
      - evidence/explain.md
      - evidence/interventions.md
      - evidence/defences.md
      - evidence/search.md
      - evidence/programs.md
      - evidence/logs.md
      - evidence/routes.md
      - evidence/local-models.md
      - evidence/games.md
      - evidence/simulated-agents.md
      - evidence/twins.md
      - evidence/theory.md
      - evidence/speed.md
  - Reference:
      - glossary.md
      - api.md
      - storage.md
      - architecture.md
      - changelog.md
