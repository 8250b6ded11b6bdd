rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: HccpIngestStalled
    interval: 1m
    input_series:
      - {series: 'hccp_ingest_behind_seconds{job="ingest"}', values: 1x20 600x20}
    alert_rule_test:
      - {alertname: HccpIngestStalled, eval_time: 18m, exp_alerts: []}
      - alertname: HccpIngestStalled
        eval_time: 39m
        exp_alerts:
          - exp_labels: {job: ingest, severity: critical, audience: service}
            exp_annotations:
              summary: Ingest is down or minutes behind, so the plant's readings are not being scored.
              runbook: HccpIngestStalled

  - name: HccpIngestSensorsMissing
    interval: 1m
    input_series:
      - {series: 'hccp_ingest_missing_sensors{job="ingest", prefix="hccp", sensor="flow", reason="stale"}', values: _x20 1x20}
    alert_rule_test:
      - {alertname: HccpIngestSensorsMissing, eval_time: 18m, exp_alerts: []}
      - alertname: HccpIngestSensorsMissing
        eval_time: 39m
        exp_alerts:
          - exp_labels: {job: ingest, prefix: hccp, severity: warning, audience: service}
            exp_annotations:
              summary: Samples lack sensors whose tags have stopped coming, or never came.
              runbook: HccpIngestSensorsMissing

  - name: HccpIngestUnmatched
    interval: 1m
    input_series:
      - {series: 'hccp_ingest_readings_total{job="ingest", outcome="unmatched"}', values: 0+5x40}
      - {series: 'hccp_ingest_readings_total{job="ingest", outcome="matched"}', values: 0+5x19 95x20}
    alert_rule_test:
      - {alertname: HccpIngestUnmatched, eval_time: 18m, exp_alerts: []}
      - alertname: HccpIngestUnmatched
        eval_time: 39m
        exp_alerts:
          - exp_labels: {job: ingest, severity: warning, audience: service}
            exp_annotations:
              summary: Ingest can't use what the plant sends.
              runbook: HccpIngestUnmatched

  - name: HccpIngestLate
    interval: 1m
    input_series:
      - {series: 'hccp_ingest_late_readings_total{job="ingest"}', values: 0x19 0+50x20}
      - {series: 'hccp_ingest_readings_total{job="ingest", outcome="matched"}', values: 0+1000x40}
    alert_rule_test:
      - {alertname: HccpIngestLate, eval_time: 18m, exp_alerts: []}
      - alertname: HccpIngestLate
        eval_time: 39m
        exp_alerts:
          - exp_labels: {job: ingest, severity: warning, audience: service}
            exp_annotations:
              summary: Over 1% of readings come after their sample was made.
              runbook: HccpIngestLate

  - name: HccpIngestSourceSilent
    interval: 1m
    input_series:
      - {series: 'hccp_ingest_silences_total{job="ingest", prefix="hccp"}', values: 0x19 1x20}
      - {series: 'hccp_ingest_sources{job="ingest", prefix="hccp", state="silent"}', values: 0x19 1x20}
    alert_rule_test:
      - {alertname: HccpIngestSourceSilent, eval_time: 18m, exp_alerts: []}
      - alertname: HccpIngestSourceSilent
        eval_time: 39m
        exp_alerts:
          - exp_labels: {job: ingest, prefix: hccp, severity: warning, audience: service}
            exp_annotations:
              summary: A source has stopped sending, so it is not being watched.
              runbook: HccpIngestSourceSilent
