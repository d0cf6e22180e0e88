name: checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        stack: [default, hosted, newest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.stack == 'default' && '3.11' || '3.13' }}
      - name: Install the OpenMP runtime that XGBoost and LightGBM need
        if: runner.os == 'macOS'
        run: brew install libomp
      - run: bash .ci/run ${{ matrix.stack }}
        shell: bash
        env:
          PYTHON: python
