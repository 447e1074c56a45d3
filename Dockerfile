FROM python:3.13-slim AS build
WORKDIR /src
RUN python -m venv --without-pip /opt/podfinalizer
COPY requirements.lock .
RUN pip --python /opt/podfinalizer/bin/python install --no-cache-dir --require-hashes -r requirements.lock
COPY pyproject.toml README.md ./
COPY podfinalizer podfinalizer
RUN pip wheel --no-deps --wheel-dir dist . \
 && pip --python /opt/podfinalizer/bin/python install --no-deps dist/*.whl

FROM python:3.13-slim
# The base image ships no bytecode, and a read-only root could not keep any.
RUN python -m compileall -q /usr/local/lib/python3.13
COPY --from=build /opt/podfinalizer /opt/podfinalizer
ENV PATH=/opt/podfinalizer/bin:$PATH
USER 65532:65532
ENTRYPOINT ["podfinalizer"]
