# From the repository's root: docker build -f deploy/Dockerfile -t detector:0.2.0 .
FROM python:3.11-slim AS build
COPY pyproject.toml README.md LICENSE /src/
COPY detector /src/detector
RUN python -m venv /opt/detector && /opt/detector/bin/pip install --no-cache-dir "/src[confluent]"

FROM python:3.11-slim
COPY --from=build /opt/detector /opt/detector
# The compiled kernel is kept in /tmp if that is writable. If nothing is, each start compiles it in memory.
ENV PATH=/opt/detector/bin:$PATH \
    NUMBA_CACHE_DIR=/tmp/kernel \
    DETECTOR_METRICS=0.0.0.0:9464
USER 10001:10001
EXPOSE 9464
HEALTHCHECK --interval=20s --timeout=5s --start-period=120s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:9464/-/healthy')"]
ENTRYPOINT ["detector"]
CMD ["run"]
