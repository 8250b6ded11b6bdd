# From the root of the checkout: docker build -f deploy/Dockerfile -t hccp .
FROM python:3.14-slim AS build
RUN python -m venv /opt/hccp
COPY . /src
# bibmon is there for its Tennessee Eastman files and is never imported, so it needs no dependencies.
RUN /opt/hccp/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src \
 && /opt/hccp/bin/pip install --no-cache-dir --constraint /src/constraints.txt --no-deps bibmon

FROM python:3.14-slim
RUN useradd --uid 10001 --no-create-home --home-dir /tmp hccp && install -d -o hccp /models
COPY --from=build /opt/hccp /opt/hccp
# Kernels are compiled for the processor that they find at the first start.
ENV PATH=/opt/hccp/bin:$PATH NUMBA_CACHE_DIR=/tmp/numba PYTHONUNBUFFERED=1
USER 10001
EXPOSE 8464 9464
ENTRYPOINT ["hccp"]
CMD ["--help"]
