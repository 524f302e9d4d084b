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
      builds: ${{ steps.matrix.outputs.builds }}
      targets: ${{ steps.matrix.outputs.targets }}
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: bakeproof lock --check
      - id: matrix
        run: bakeproof ci matrix --release

  build:
    needs: plan
    permissions:
      contents: read
      packages: write
    uses: ./.github/workflows/build.yml
    with:
      builds: ${{ needs.plan.outputs.builds }}
      stage: true

  # No tag moves until every target has passed on every architecture.
  release:
    needs: [plan, build]
    strategy:
      fail-fast: false
      matrix:
        target: ${{ fromJSON(needs.plan.outputs.targets) }}
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      attestations: write
      contents: read
      id-token: write
      packages: write
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@634f93cb2916e3fdff6788551b99b062d0335ce0 # v5.0.0
        with:
          pattern: staged.${{ matrix.target }}.*
          path: ${{ runner.temp }}/staged
          merge-multiple: true
      # The attestation's action reads the login from Docker's configuration too.
      - name: Log in
        run: printenv TOKEN | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
        env:
          TOKEN: ${{ github.token }}
      - name: Join the architectures and move the tag
        run: |
          bakeproof publish --join "$RUNNER_TEMP"/staged/*.json --format json \
            | tee "$RUNNER_TEMP/release.json"
          bakeproof ci summary --log "$RUNNER_TEMP/release.json"
      - id: subject
        run: bakeproof ci subject "$RUNNER_TEMP/release.json"
      - uses: actions/attest-build-provenance@977bb373ede98d70efdf65b84cb5f73e068dcc2a # v3.0.0
        with:
          subject-name: ${{ steps.subject.outputs.name }}
          subject-digest: ${{ steps.subject.outputs.digest }}
          push-to-registry: true
