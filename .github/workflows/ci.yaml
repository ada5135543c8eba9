name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    runs-on: ubuntu-24.04
    # .ci/run needs Debian and root.
    container: rust:1.95.0-bookworm
    timeout-minutes: 60
    env:
      # This overrides rust-toolchain.toml, so that a new release of clippy cannot fail an unrelated change.
      RUSTUP_TOOLCHAIN: 1.95.0
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
    - run: rustup component add clippy rustfmt
    - run: .ci/run
