name: test

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - name: Run the tests (Linux and macOS)
        if: runner.os != 'Windows'
        run: python3 -m venv .venv && . .venv/bin/activate && pip install -e ".[dev]" && pytest -n 2
      # The py launcher of the README's command need not select the interpreter from setup-python.
      - name: Run the tests (Windows)
        if: runner.os == 'Windows'
        shell: pwsh
        run: python -m venv .venv; .venv\Scripts\Activate.ps1; pip install -e ".[dev]"; pytest -n 2
