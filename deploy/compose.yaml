# The whole system on the Tennessee Eastman runs, for one machine. The console is at http://localhost:8464,
# and Grafana at http://localhost:3000.
#   export GRAFANA_PASSWORD=...; docker compose -f deploy/compose.yaml up --build
name: hccp

x-hccp: &hccp
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment:
    HCCP_BOOTSTRAP_SERVERS: kafka:19092
  read_only: true
  tmpfs: ["/tmp"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.2.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 10s
      start_period: 60s

  topics:
    <<: *hccp
    command: [topics, create, --partitions, "6"]
    depends_on:
      kafka: {condition: service_healthy}

  train:
    <<: *hccp
    command: [train, tep, -o, /models/model.hccp]
    volumes: ["models:/models"]

  member:
    <<: *hccp
    command: [serve, /models/model.hccp, --metrics-host, 0.0.0.0, --metrics-port, "9464"]
    volumes: ["models:/models:ro"]
    deploy: {replicas: 2}
    restart: unless-stopped
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 5s
      start_period: 10m
    depends_on:
      topics: {condition: service_completed_successfully}
      train: {condition: service_completed_successfully}

  console:
    <<: *hccp
    command: [console, --host, 0.0.0.0, --port, "8464", --url, "http://localhost:8464", --published-on-loopback]
    ports: ["127.0.0.1:8464:8464"]
    restart: unless-stopped
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8464/healthz')"]
      interval: 10s
      start_period: 60s
    depends_on:
      topics: {condition: service_completed_successfully}

  replay:
    <<: *hccp
    command: [replay, tep, --label-delay, "20", --again]
    environment:
      HCCP_BOOTSTRAP_SERVERS: kafka:19092
      HCCP_RATE: "20"
    depends_on:
      member: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.2.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose a password for the admin user of Grafana}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/plant.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus]

volumes:
  kafka:
  models:
  prometheus:
  grafana:
