name: test
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run
  slow:
    strategy:
      fail-fast: false
      matrix:
        target: [mutants, alerts, e2e CLUSTER=node]
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      # The node needs root and user namespaces, which Ubuntu restricts.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo env "PATH=$PATH" make ${{ matrix.target }}
  kind:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: make e2e
        env:
          KUEUE_MANIFEST: https://github.com/kubernetes-sigs/kueue/releases/download/v0.19.2/manifests.yaml
      - if: failure()
        uses: actions/upload-artifact@v6
        with:
          name: e2e-logs
          path: build/e2e-logs
