name: build

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  checks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-java@v5
        with: { distribution: temurin, java-version: "25\n17" }
      - uses: mamba-org/setup-micromamba@v2
      - run: echo "MODERN_JAVA_HOME=$JAVA_HOME_25_X64" >> "$GITHUB_ENV"
      - run: make lint check-workflows check-packaging

  # Linked against an old glibc, so the test jobs take these and do not build their own.
  linux-libraries:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install -y qemu-user
      - run: make check-glibc
      - uses: actions/upload-artifact@v4
        with: { name: native-linux, path: build/native, if-no-files-found: error }

  linux:
    needs: linux-libraries
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-java@v5
        with: { distribution: temurin, java-version: "25\n17" }
      - run: echo "MODERN_JAVA_HOME=$(printenv "JAVA_HOME_25_$RUNNER_ARCH")" >> "$GITHUB_ENV"
      - uses: actions/download-artifact@v5
        with: { name: native-linux, path: build/native }
      - run: make test GRADLE="./gradlew -Ptensormap.prebuilt=build/native"

  linux-musl:
    runs-on: ubuntu-24.04
    container: rust:alpine
    defaults:
      run:
        shell: sh
    steps:
      - run: apk add git make musl-dev openjdk17-jdk
      - uses: actions/checkout@v5
      - run: make test GRADLE=./gradlew
      - uses: actions/upload-artifact@v4
        with: { name: native-linux-musl, path: jvm/core/build/native, if-no-files-found: error }

  macos-and-windows:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    steps:
      - run: git config --global core.longpaths true
      - uses: actions/checkout@v5
      - uses: actions/setup-java@v5
        with: { distribution: temurin, java-version: "17" }
      - run: cargo test --workspace --locked
      - run: ./gradlew :tensormap:test
      - uses: actions/upload-artifact@v4
        with: { name: "native-${{ matrix.runner }}", path: jvm/core/build/native, if-no-files-found: error }

  jar:
    needs: [checks, linux, linux-musl, macos-and-windows]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-java@v5
        with: { distribution: temurin, java-version: "25\n17" }
      - run: echo "MODERN_JAVA_HOME=$JAVA_HOME_25_X64" >> "$GITHUB_ENV"
      - uses: actions/download-artifact@v5
        with: { pattern: native-*, merge-multiple: true, path: build/native }
      - run: ./gradlew -Ptensormap.prebuilt=build/native :tensormap:test publish
      - uses: actions/upload-artifact@v4
        with: { name: maven-repository, path: build/repository, if-no-files-found: error }
