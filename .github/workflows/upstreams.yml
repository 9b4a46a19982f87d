# This has a file of its own, because GitHub disables a scheduled workflow after 60 days without a commit.
name: Upstreams

on:
  schedule:
    - cron: "17 5 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu

jobs:
  heads:
    name: The patched upstreams work at their heads
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make vendor
      - run: .ci/upstream-heads
