# Builds a wheel and an archive of both programs for each system, and drafts a release from them.
name: Release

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
          - { runner: ubuntu-22.04, name: linux-x86_64, features: "cuda,wgpu" }
          - { runner: macos-15, name: macos-arm64, features: wgpu }
          - { runner: windows-2022, name: windows-x86_64, features: "cuda,wgpu" }
    runs-on: ${{ matrix.runner }}
    env:
      NAME: starmark-${{ matrix.name }}
      FEATURES: ${{ matrix.features }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build the wheel
        run: |
          python -m pip install 'maturin>=1.9.4,<2'
          crates/python/build-wheel dist "$FEATURES"
      - name: Install it and run both programs
        run: |
          python -m pip install dist/*.whl
          python -c 'import starmark'
          ragen train sokoban-tiny steps=2 --out "$RUNNER_TEMP/run"
          fedmark run sample --out "$RUNNER_TEMP/round"
      - name: Pack the wheel's programs into an archive
        run: |
          python -m zipfile -e dist/*.whl unpacked
          mv unpacked/*.data/scripts "$NAME"
          chmod +x "$NAME"/*
          cp LICENSE README.md "$NAME"
          tar -czf "dist/$NAME.tar.gz" "$NAME"
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.name }}
          path: dist/*

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v6
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
