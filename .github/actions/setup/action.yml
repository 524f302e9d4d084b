name: Set up bakeproof
description: Installs bakeproof from this checkout with its pinned tools, and puts it on the PATH.

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        make setup
        echo "$PWD/.venv/bin" >> "$GITHUB_PATH"
