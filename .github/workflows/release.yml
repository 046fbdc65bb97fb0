name: Release

# A tag such as v0.2.0 drafts a release with a wheel and a binary for each system. A run by hand only builds them.
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { os: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { os: macos-15-intel, target: x86_64-apple-darwin }
          - { os: macos-15, target: aarch64-apple-darwin }
          - { os: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag is the version in Cargo.toml
        if: github.ref_type == 'tag'
        run: grep -F "version = \"${GITHUB_REF_NAME#v}\"" <(grep -m 1 '^version' Cargo.toml)
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      # On Linux this builds in a container with glibc 2.28, so that the binary runs on older systems too.
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2_28"
          rust-toolchain: "1.95"
          args: --release --out wheels
      - run: scripts/smoke-wheel wheels/*.whl
      - name: Pack the wheel's binary
        env:
          NAME: holdfast-${{ matrix.target }}
        run: |
          mkdir dist "$NAME"
          python -m zipfile --extract wheels/*.whl unpacked
          install -m 755 unpacked/*.data/scripts/holdfast* "$NAME"
          cp README.md LICENSE-MIT LICENSE-APACHE "$NAME"
          cp src/parse/cldr/LICENSE "$NAME/LICENSE-UNICODE"
          tar -czf "dist/$NAME.tar.gz" "$NAME"
          cp wheels/*.whl dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist
          if-no-files-found: error

  image:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: docker build -t holdfast .
      - run: docker run --rm holdfast demo

  release:
    if: github.ref_type == 'tag'
    needs: [build, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: sha256sum -- * >../SHA256SUMS
        working-directory: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* SHA256SUMS --draft --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
