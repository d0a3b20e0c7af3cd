name: Test and release

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.13"]
        qt: [qt]
        versions: [highest]
        include:
          - {os: ubuntu-latest, python: "3.11", qt: pyside, versions: lowest-direct}
    runs-on: ${{ matrix.os }}
    env:
      # The hosted Macs report a GPU that they cannot allocate on.
      QPAT_DEVICE: cpu
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: pyvista/setup-headless-display-action@v3
        with:
          qt: true
      - run: pip install uv
      - run: uv pip install --system --resolution ${{ matrix.versions }} ".[${{ matrix.qt }},test]"
      - run: pytest

  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make lint docs wheel
      - if: github.ref_type == 'tag'
        name: The tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(.venv/bin/qpat --version)"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/

  publish:
    if: github.ref_type == 'tag'
    needs: [test, build]
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
