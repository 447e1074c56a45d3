name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: azure/setup-helm@v5
      - uses: docker/setup-qemu-action@v4
      - uses: docker/setup-buildx-action@v4
      - run: make lint test
      - name: Build the wheel and the chart, whose version must be the tag's
        run: |
          pip wheel --no-deps --wheel-dir dist .
          helm package charts/podfinalizer --destination dist
          test -f "dist/podfinalizer-${GITHUB_REF_NAME#v}-py3-none-any.whl"
          test -f "dist/podfinalizer-${GITHUB_REF_NAME#v}.tgz"
      - name: Build the image
        run: |
          docker buildx build --platform linux/amd64,linux/arm64 \
            --tag "podfinalizer:${GITHUB_REF_NAME#v}" \
            --output "type=oci,dest=dist/podfinalizer-${GITHUB_REF_NAME#v}-image.tar" .
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
