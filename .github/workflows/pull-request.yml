name: Pull request

on:
  pull_request:

permissions:
  contents: read

concurrency:
  group: pull-request-${{ github.event.pull_request.number }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: make lint

  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          # The compatibility tests take the last release from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
      # The tests themselves contact no image registry.
      - run: docker pull debian:13-slim
      - run: make test-fast
      # The real images are built and smoke-checked below, where the change affects them.
      - run: pytest tests/engine

  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      builds: ${{ steps.matrix.outputs.builds }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/setup
      - id: matrix
        run: bakeproof ci matrix --since "$BASE"
        env:
          BASE: ${{ github.event.pull_request.base.sha }}

  build:
    needs: plan
    if: needs.plan.outputs.builds != '[]'
    permissions:
      contents: read
      packages: read
    uses: ./.github/workflows/build.yml
    with:
      builds: ${{ needs.plan.outputs.builds }}

  # The one check for branch protection to require, since the builds differ with the change.
  passed:
    needs: [lint, test, plan, build]
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions: {}
    steps:
      - run: test "$FAILED" = false
        env:
          FAILED: ${{ contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled') }}
