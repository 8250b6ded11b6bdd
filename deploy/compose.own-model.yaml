# Laid over compose.yaml, this serves your model and plays nothing. Kafka is at localhost:9092.
#   export MODEL=$PWD/plant.hccp; docker compose -f deploy/compose.yaml -f deploy/compose.own-model.yaml up --build
# To read a topic in your gateway's own format too, set HCCP_TOPIC and add `--profile ingest` before `up`.
name: hccp-plant

services:
  train:
    profiles: [tep]
  replay:
    profiles: [tep]
  member:
    volumes: !override
      - &model
        type: bind
        source: ${MODEL:?give the full path of a model file}
        target: /models/model.hccp
        read_only: true
    depends_on: !override
      topics: {condition: service_completed_successfully}
  ingest:
    extends: {file: compose.yaml, service: topics}
    profiles: [ingest]
    command: [ingest, /models/model.hccp, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
    # Each is passed on if it is set: see `hccp ingest --help`.
    environment: {HCCP_TOPIC: null, HCCP_SOURCE: null, HCCP_TAGS: null, HCCP_EVERY: null, HCCP_SCHEMA_REGISTRY: null}
    volumes: [*model]
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      topics: {condition: service_completed_successfully}
