# From the project's root:  docker build -f deploy/container/Dockerfile -t linescan:0.1.0 .
# For an NVIDIA GPU, add:   --build-arg EXTRAS=mqtt,tensorrt
FROM python:3.14-slim-trixie AS build
# PyPI's torch and TensorRT bring CUDA with them, and the container runtime lends the driver.
ARG EXTRAS=mqtt
WORKDIR /source
COPY pyproject.toml README.md ./
COPY engines engines
COPY linescan linescan
RUN python -m venv /opt/linescan && /opt/linescan/bin/pip install --no-cache-dir ".[${EXTRAS}]"

FROM python:3.14-slim-trixie
RUN useradd --uid 9478 --user-group --no-create-home --home-dir /var/lib/linescan linescan \
    && install -d -o linescan -g linescan -m 750 /var/lib/linescan
COPY --from=build /opt/linescan /opt/linescan
ENV PATH=/opt/linescan/bin:$PATH NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 9478:9478
VOLUME /var/lib/linescan
EXPOSE 5555 5556 9478
HEALTHCHECK --interval=30s --start-period=20m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9478/healthz', timeout=5)"]
ENTRYPOINT ["linescan"]
CMD ["run", "--config", "/etc/linescan/linescan.toml"]
