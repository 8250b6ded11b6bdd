# A case that spans days, evaluated by the hour so that it is quick.
rule_files: [recording.yml, alerts.yml]
evaluation_interval: 1h
group_eval_order: [hccp-recording, hccp-plant, hccp-guarantee, hccp-service]

tests:
  - name: a weekend without labels is quiet and a fourth day is not
    interval: 1h
    input_series:
      - {series: 'hccp_latency_seconds_count{job="hccp", instance="a"}', values: 0+10x90}
      - {series: 'hccp_labelled_total{job="hccp", instance="a", class="normal"}', values: 0+10x6 60x84}
    alert_rule_test:
      - {alertname: HccpLabelsDriedUp, eval_time: 72h, exp_alerts: []}
      - alertname: HccpLabelsDriedUp
        eval_time: 84h
        exp_alerts:
          - exp_labels: {job: hccp, severity: warning, audience: model}
            exp_annotations:
              summary: "Samples are scored but none is labelled, so nothing checks or steers the error rate."
              runbook: HccpLabelsDriedUp
