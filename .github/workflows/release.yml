name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

# One at a time: a registry can't refuse the second writer of a revision.
concurrency:
  group: release

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      by_target: ${{ steps.matrix.outputs.by_target }}
      targets: ${{ steps.matrix.outputs.targets }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: bakeproof lock --check
      - id: matrix
        run: bakeproof ci matrix --release

  # Each target on its own, so that one that fails or is slow holds back no other.
  release:
    needs: plan
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.plan.outputs.targets) }}
    permissions:
      attestations: write
      contents: read
      id-token: write
      packages: write
    uses: ./.github/workflows/release-target.yml
    with:
      target: ${{ matrix.target }}
      builds: ${{ toJSON(fromJSON(needs.plan.outputs.by_target)[matrix.target]) }}
