name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: sudo apt-get update && sudo apt-get install -y dicom3tools libgdcm-tools locales libgl1 libxrender1 strace
      - run: bash .ci/run

  # These use Slicer's Python version, for which slicer-core has wheels.
  others:
    strategy:
      fail-fast: false
      matrix:
        include:
          - system: windows-latest
            extras: test
          # Slicer for macOS is built for Intel processors, for which there is no torch new enough to train with.
          - system: macos-15-intel
            extras: test-core
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m pip install -e ".[${{ matrix.extras }}]"
      - run: python -m pytest -n auto
