# Fails when the newest vLLM needs a patch changed, before anyone tries the upgrade.
name: Patch status

on:
  schedule:
    - cron: "23 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  status:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      # The proofs run in this image, with the newest releases laid over its own.
      - run: bakeproof ci free-disk
      - run: bakeproof build --bases registry cuda
      - id: status
        run: bakeproof patch status 2>&1 | tee "$RUNNER_TEMP/patch-status.log"
      - if: success() || steps.status.outcome == 'failure'
        run: bakeproof ci summary --log "$RUNNER_TEMP/patch-status.log"
