# promtool test rules deploy/prometheus/*.test.yml
# Each alert is shown firing and staying quiet. A job is a group of members, and `a` and `b` are members.
rule_files: [recording.yml, alerts.yml]
evaluation_interval: 1m
group_eval_order: [hccp-recording, hccp-plant, hccp-guarantee, hccp-service]

tests:
  - name: an incident is named, and stops paging once it is shelved
    interval: 1m
    input_series:
      - {series: 'hccp_desk_active{job="hccp", instance="a"}', values: 1x10}
      - {series: 'hccp_open_incidents{job="hccp", instance="a"}', values: 1x10}
      - {series: 'hccp_unknown_incidents{job="hccp", instance="a"}', values: 1x10}
      - series: 'hccp_incident_raised_seconds{job="hccp", instance="a", incident="i", source="pump", kind="process", fault="unknown", link="http://c/i", state="new"}'
        values: 1x4 stale
      - series: 'hccp_incident_raised_seconds{job="hccp", instance="a", incident="i", source="pump", kind="process", fault="unknown", link="http://c/i", state="shelved"}'
        values: _x5 1x5
    alert_rule_test:
      - alertname: HccpIncidentOpen
        eval_time: 3m
        exp_alerts:
          - exp_labels: &named {job: hccp, severity: critical, audience: plant, incident: i, source: pump, kind: process, fault: unknown, link: "http://c/i"}
            exp_annotations:
              summary: "pump has a process incident: unknown. http://c/i"
              runbook: HccpIncidentOpen
      - alertname: HccpUnknownFault
        eval_time: 3m
        exp_alerts:
          - exp_labels: *named
            exp_annotations:
              summary: "An open incident matches no known fault. http://c/i"
              runbook: HccpUnknownFault
      - {alertname: HccpIncidentOpen, eval_time: 5m, exp_alerts: []}
      - {alertname: HccpUnknownFault, eval_time: 5m, exp_alerts: []}

  - name: the board moves to another member, and then nobody keeps it
    interval: 1m
    input_series:
      - {series: 'hccp_desk_active{job="hccp", instance="a"}', values: 1x3 0x30}
      - {series: 'hccp_desk_active{job="hccp", instance="b"}', values: 0x4 1x10 0x20}
    alert_rule_test:
      - {alertname: HccpNoDesk, eval_time: 15m, exp_alerts: []}
      - alertname: HccpNoDesk
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: hccp, severity: warning, audience: service}
            exp_annotations:
              summary: "No member keeps the board, so the console is out of date and actions wait."
              runbook: HccpNoDesk

  - name: spot checks alert only once there are ten, and their whole interval is above epsilon
    interval: 1m
    input_series:
      - {series: 'hccp_epsilon{job="hccp", instance="a"}', values: 0.05x10}
      - {series: 'hccp_spot_check_error_rate{job="hccp", instance="a", bound="estimate"}', values: 0.2x10}
      - {series: 'hccp_spot_check_error_rate{job="hccp", instance="a", bound="low"}', values: 0.21x1 0.04x2 0.08x5}
      - {series: 'hccp_spot_checks{job="hccp", instance="a", state="answered"}', values: 1x1 10x8}
    alert_rule_test:
      - {alertname: HccpSpotChecksAboveEpsilon, eval_time: 1m, exp_alerts: []}
      - {alertname: HccpSpotChecksAboveEpsilon, eval_time: 3m, exp_alerts: []}
      - alertname: HccpSpotChecksAboveEpsilon
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: hccp, severity: warning, audience: model}
            exp_annotations:
              summary: "By spot checks, at least 8% of sets miss the true class."
              runbook: HccpSpotChecksAboveEpsilon

  - name: with no desk, an incident stays open while its source moves to another member, and then closes
    interval: 1m
    input_series:
      - {series: 'hccp_open_incidents{job="hccp", instance="a"}', values: 0 0 1 1 0x10}
      - {series: 'hccp_open_incidents{job="hccp", instance="b"}', values: 0x4 1 1 0x8}
    alert_rule_test:
      - {alertname: HccpIncidentOpen, eval_time: 1m, exp_alerts: []}
      - alertname: HccpIncidentOpen
        eval_time: 4m
        exp_alerts:
          - exp_labels: {job: hccp, severity: critical, audience: plant}
            exp_annotations:
              summary: "An incident is open. `hccp incidents` names the source."
              runbook: HccpIncidentOpen
      - {alertname: HccpIncidentOpen, eval_time: 10m, exp_alerts: []}

  - name: an incident that opens and closes between two scrapes
    interval: 1m
    input_series:
      - {series: 'hccp_open_incidents{job="hccp", instance="a"}', values: 0x10}
      - {series: 'hccp_incident_events_total{job="hccp", instance="a", event="opened"}', values: 0 0 0 1x7}
    alert_rule_test:
      - alertname: HccpIncidentOpen
        eval_time: 3m
        exp_alerts:
          - exp_labels: {job: hccp, severity: critical, audience: plant}
            exp_annotations:
              summary: "An incident is open. `hccp incidents` names the source."
              runbook: HccpIncidentOpen

  - name: a known fault turns unknown
    interval: 1m
    input_series:
      - {series: 'hccp_open_incidents{job="hccp", instance="a"}', values: 1x10}
      - {series: 'hccp_unknown_incidents{job="hccp", instance="a"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: HccpUnknownFault, eval_time: 3m, exp_alerts: []}
      - alertname: HccpUnknownFault
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: hccp, severity: critical, audience: plant}
            exp_annotations:
              summary: "An open incident matches no known fault."
              runbook: HccpUnknownFault

  - name: members count by their labels, and the error rate rises in one job only
    interval: 1m
    input_series:
      - {series: 'hccp_epsilon{job="hccp", instance="a"}', values: 0.05x40}
      - {series: 'hccp_tolerated_burst{job="hccp", instance="a"}', values: 350x40}
      - {series: 'hccp_epsilon{job="hccp-other", instance="a"}', values: 0.05x40}
      - {series: 'hccp_tolerated_burst{job="hccp-other", instance="a"}', values: 350x40}
      - {series: 'hccp_labelled_total{job="hccp", instance="a", class="normal"}', values: 0+990x40}
      - {series: 'hccp_errors_total{job="hccp", instance="a", class="normal"}', values: 0+45x15 975+300x24}
      - {series: 'hccp_retracted_total{job="hccp", instance="a", class="normal"}', values: 0x40}
      - {series: 'hccp_retracted_errors_total{job="hccp", instance="a", class="normal"}', values: 0x40}
      - {series: 'hccp_labelled_total{job="hccp", instance="b", class="normal"}', values: 0+10x40}
      - {series: 'hccp_errors_total{job="hccp", instance="b", class="normal"}', values: 0+5x40}
      - {series: 'hccp_retracted_total{job="hccp", instance="b", class="normal"}', values: 0x40}
      - {series: 'hccp_retracted_errors_total{job="hccp", instance="b", class="normal"}', values: 0x40}
      - {series: 'hccp_labelled_total{job="hccp-other", instance="a", class="normal"}', values: 0+1000x40}
      - {series: 'hccp_errors_total{job="hccp-other", instance="a", class="normal"}', values: 0+50x40}
      - {series: 'hccp_retracted_total{job="hccp-other", instance="a", class="normal"}', values: 0x40}
      - {series: 'hccp_retracted_errors_total{job="hccp-other", instance="a", class="normal"}', values: 0x40}
    alert_rule_test:
      - {alertname: HccpErrorAboveEpsilon, eval_time: 15m, exp_alerts: []}
      - alertname: HccpErrorAboveEpsilon
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: hccp, severity: warning, audience: model}
            exp_annotations:
              summary: "17.75% of sets miss the true class, more than bursts explain."
              runbook: HccpErrorAboveEpsilon
    promql_expr_test:
      - expr: round(1000 * job:hccp_errors:ratio{job="hccp", window="1h"})
        eval_time: 15m
        exp_samples: [{labels: '{job="hccp", window="1h"}', value: 50}]

  - name: errors add up over the latest labels of a slow plant
    interval: 1m
    input_series:
      - {series: 'hccp_epsilon{job="hccp", instance="a"}', values: 0.05x20}
      - {series: 'hccp_tolerated_burst{job="hccp", instance="a"}', values: 350x20}
      - {series: 'hccp_rolling_labelled{job="hccp", instance="a"}', values: 2000x20}
      - {series: 'hccp_rolling_errors{job="hccp", instance="a"}', values: 200x9 500x10}
    alert_rule_test:
      - {alertname: HccpErrorAboveEpsilon, eval_time: 9m, exp_alerts: []}
      - alertname: HccpErrorAboveEpsilon
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: hccp, severity: warning, audience: model}
            exp_annotations:
              summary: "25% of sets miss the true class, more than bursts explain."
              runbook: HccpErrorAboveEpsilon

  - name: a short burst among few labels
    interval: 1m
    input_series:
      - {series: 'hccp_epsilon{job="hccp", instance="a"}', values: 0.05x40}
      - {series: 'hccp_tolerated_burst{job="hccp", instance="a"}', values: 350x40}
      - {series: 'hccp_labelled_total{job="hccp", instance="a", class="normal"}', values: 0+5x40}
      - {series: 'hccp_errors_total{job="hccp", instance="a", class="normal"}', values: 0x9 5+5x3 20x26}
      - {series: 'hccp_retracted_total{job="hccp", instance="a", class="normal"}', values: 0x40}
      - {series: 'hccp_retracted_errors_total{job="hccp", instance="a", class="normal"}', values: 0x40}
    alert_rule_test:
      - {alertname: HccpErrorAboveEpsilon, eval_time: 13m, exp_alerts: []}
      - {alertname: HccpErrorAboveEpsilon, eval_time: 20m, exp_alerts: []}
      - {alertname: HccpErrorAboveEpsilon, eval_time: 40m, exp_alerts: []}

  - name: errors of a wrong label go when it is corrected
    interval: 1m
    input_series:
      - {series: 'hccp_epsilon{job="hccp", instance="a"}', values: 0.05x40}
      - {series: 'hccp_tolerated_burst{job="hccp", instance="a"}', values: 350x40}
      - {series: 'hccp_labelled_total{job="hccp", instance="a", class="normal"}', values: 0+100x40}
      - {series: 'hccp_errors_total{job="hccp", instance="a", class="normal"}', values: 0+100x9 1000x30}
      - {series: 'hccp_retracted_total{job="hccp", instance="a", class="normal"}', values: 0x11 1000x28}
      - {series: 'hccp_retracted_errors_total{job="hccp", instance="a", class="normal"}', values: 0x11 1000x28}
    alert_rule_test:
      - {alertname: HccpErrorAboveEpsilon, eval_time: 20m, exp_alerts: []}
    promql_expr_test:
      - expr: max(job:hccp_errors:ratio)
        eval_time: 20m
        exp_samples: [{labels: '{}', value: 0}]

  - name: one class is missed, which only the per-class guarantee rules out
    interval: 1m
    input_series:
      - {series: 'hccp_epsilon{job="hccp", instance="a"}', values: 0.05x40}
      - {series: 'hccp_tolerated_burst{job="hccp", instance="a"}', values: 350x40}
      - {series: 'hccp_member_info{job="hccp", instance="a", guarantee="per-class"}', values: 1x40}
      - {series: 'hccp_labelled_total{job="hccp", instance="a", class="leak"}', values: 0+20x40}
      - {series: 'hccp_errors_total{job="hccp", instance="a", class="leak"}', values: 0+16x40}
      - {series: 'hccp_retracted_total{job="hccp", instance="a", class="leak"}', values: 0x40}
      - {series: 'hccp_retracted_errors_total{job="hccp", instance="a", class="leak"}', values: 0x40}
      - {series: 'hccp_epsilon{job="hccp-other", instance="a"}', values: 0.05x40}
      - {series: 'hccp_tolerated_burst{job="hccp-other", instance="a"}', values: 350x40}
      - {series: 'hccp_member_info{job="hccp-other", instance="a", guarantee="overall"}', values: 1x40}
      - {series: 'hccp_labelled_total{job="hccp-other", instance="a", class="leak"}', values: 0+20x40}
      - {series: 'hccp_errors_total{job="hccp-other", instance="a", class="leak"}', values: 0+16x40}
      - {series: 'hccp_retracted_total{job="hccp-other", instance="a", class="leak"}', values: 0x40}
      - {series: 'hccp_retracted_errors_total{job="hccp-other", instance="a", class="leak"}', values: 0x40}
      - {series: 'hccp_labelled_total{job="hccp", instance="a", class="normal"}', values: 0+2000x40}
      - {series: 'hccp_errors_total{job="hccp", instance="a", class="normal"}', values: 0+80x40}
      - {series: 'hccp_retracted_total{job="hccp", instance="a", class="normal"}', values: 0x40}
      - {series: 'hccp_retracted_errors_total{job="hccp", instance="a", class="normal"}', values: 0x40}
    alert_rule_test:
      - {alertname: HccpClassErrorAboveEpsilon, eval_time: 3m, exp_alerts: []}
      - alertname: HccpClassErrorAboveEpsilon
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: hccp, class: leak, severity: warning, audience: model}
            exp_annotations:
              summary: "80% of the sets for this class miss it."
              runbook: HccpClassErrorAboveEpsilon

  - name: sets of three classes in four, beside a job with sets of two
    interval: 1m
    input_series:
      - {series: 'hccp_predictions_total{job="hccp", instance="a", class="normal"}', values: 0x50}
      - {series: 'hccp_predictions_total{job="hccp", instance="a", class="leak"}', values: 0x50}
      - {series: 'hccp_predictions_total{job="hccp", instance="a", class="fouling"}', values: 0x50}
      - {series: 'hccp_predictions_total{job="hccp", instance="a", class="surge"}', values: 0x50}
      - {series: 'hccp_set_size_count{job="hccp", instance="a"}', values: 0+100x50}
      - {series: 'hccp_latency_seconds_count{job="hccp", instance="a"}', values: 0+100x50}
      - {series: 'hccp_set_size_sum{job="hccp", instance="a"}', values: 0+300x50}
      - {series: 'hccp_predictions_total{job="hccp-other", instance="a", class="normal"}', values: 0x50}
      - {series: 'hccp_predictions_total{job="hccp-other", instance="a", class="leak"}', values: 0x50}
      - {series: 'hccp_predictions_total{job="hccp-other", instance="a", class="fouling"}', values: 0x50}
      - {series: 'hccp_predictions_total{job="hccp-other", instance="a", class="surge"}', values: 0x50}
      - {series: 'hccp_set_size_count{job="hccp-other", instance="a"}', values: 0+100x50}
      - {series: 'hccp_latency_seconds_count{job="hccp-other", instance="a"}', values: 0+100x50}
      - {series: 'hccp_set_size_sum{job="hccp-other", instance="a"}', values: 0+200x50}
    alert_rule_test:
      - {alertname: HccpSetsTooLarge, eval_time: 20m, exp_alerts: []}
      - alertname: HccpSetsTooLarge
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: hccp, severity: warning, audience: model}
            exp_annotations:
              summary: "Sets hold 3.0 classes on average, over half of all."
              runbook: HccpSetsTooLarge

  - name: lag counts in time, not in records
    interval: 1m
    input_series:
      - {series: 'hccp_latency_seconds_count{job="hccp", instance="a"}', values: 0+6000x30}
      - {series: 'hccp_lag{job="hccp", instance="a", topic="sensors"}', values: 2000x10 5000x20}
      - {series: 'hccp_lag{job="hccp", instance="b", topic="sensors"}', values: 2000x30}
      - {series: 'hccp_lag{job="hccp", instance="a", topic="labels"}', values: 5x30}
    alert_rule_test:
      - {alertname: HccpLag, eval_time: 10m, exp_alerts: []}
      - alertname: HccpLag
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: hccp, topic: sensors, severity: warning, audience: service}
            exp_annotations:
              summary: "7000 records of the sensors topic are waiting."
              runbook: HccpLag

  - name: labels pile up
    interval: 1m
    input_series:
      - {series: 'hccp_lag{job="hccp", instance="a", topic="labels"}', values: 5000x10}
    alert_rule_test:
      - alertname: HccpLag
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: hccp, topic: labels, severity: warning, audience: service}
            exp_annotations:
              summary: "5000 records of the labels topic are waiting."
              runbook: HccpLag

  - name: data is skipped before the first scrape, and again later
    interval: 1m
    input_series:
      - {series: 'hccp_skipped_total{job="hccp", instance="a", topic="sensors"}', values: 50x70 80x10}
      - {series: 'hccp_skipped_total{job="hccp", instance="a", topic="labels"}', values: 0x80}
    alert_rule_test:
      - alertname: HccpDataSkipped
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: hccp, topic: sensors, severity: critical, audience: service}
            exp_annotations:
              summary: "Retention deleted records of the sensors topic before they were read."
              runbook: HccpDataSkipped
      - {alertname: HccpDataSkipped, eval_time: 65m, exp_alerts: []}
      - alertname: HccpDataSkipped
        eval_time: 75m
        exp_alerts:
          - exp_labels: {job: hccp, topic: sensors, severity: critical, audience: service}
            exp_annotations:
              summary: "Retention deleted records of the sensors topic before they were read."
              runbook: HccpDataSkipped

  - name: records are rejected for a while
    interval: 1m
    input_series:
      - {series: 'hccp_rejected_total{job="hccp", instance="a", topic="sensors", reason="malformed"}', values: 0x20 3x30}
    alert_rule_test:
      - {alertname: HccpRejections, eval_time: 20m, exp_alerts: []}
      - alertname: HccpRejections
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: hccp, topic: sensors, reason: malformed, severity: warning, audience: service}
            exp_annotations:
              summary: "Records of the sensors topic are rejected: malformed."
              runbook: HccpRejections
      - {alertname: HccpRejections, eval_time: 45m, exp_alerts: []}

  - name: one member restarts, and later dies
    interval: 1m
    input_series:
      - {series: 'up{job="hccp", instance="a"}', values: 1x20}
      - {series: 'hccp_ready{job="hccp", instance="a"}', values: 1x20}
      - {series: 'up{job="hccp", instance="b"}', values: 1 1 0 1x6 0x10}
      - {series: 'hccp_ready{job="hccp", instance="b"}', values: 1 1 stale 1x6 stale}
      - {series: 'up{job="node", instance="a"}', values: 0x20}
    alert_rule_test:
      - {alertname: HccpMemberDown, eval_time: 3m, exp_alerts: []}
      - alertname: HccpMemberDown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: hccp, instance: b, severity: warning, audience: service}
            exp_annotations:
              summary: "Member b does not answer or is not ready."
              runbook: HccpMemberDown
      - {alertname: HccpNoMembers, eval_time: 15m, exp_alerts: []}

  - name: the only member loses Kafka
    interval: 1m
    input_series:
      - {series: 'up{job="hccp", instance="a"}', values: 1x20}
      - {series: 'hccp_ready{job="hccp", instance="a"}', values: 1x4 0x15}
    alert_rule_test:
      - alertname: HccpMemberDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: hccp, instance: a, severity: warning, audience: service}
            exp_annotations:
              summary: "Member a does not answer or is not ready."
              runbook: HccpMemberDown
      - alertname: HccpNoMembers
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: hccp, severity: critical, audience: service}
            exp_annotations:
              summary: "No member is scoring, so the plant is not being watched."
              runbook: HccpNoMembers

  - name: the last member leaves service discovery
    interval: 1m
    input_series:
      - {series: 'hccp_ready{job="hccp", instance="a"}', values: 1x4 stale}
    alert_rule_test:
      - alertname: HccpNoMembers
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: hccp, severity: critical, audience: service}
            exp_annotations:
              summary: "No member is scoring, so the plant is not being watched."
              runbook: HccpNoMembers

  - name: no member was ever scraped
    interval: 1m
    input_series:
      - {series: 'up{job="node", instance="a"}', values: 1x10}
    alert_rule_test:
      - alertname: HccpNoMembers
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, audience: service}
            exp_annotations:
              summary: "No member is scoring, so the plant is not being watched."
              runbook: HccpNoMembers

  - name: the feed stops
    interval: 1m
    input_series:
      - {series: 'hccp_latency_seconds_count{job="hccp", instance="a"}', values: 0+1x10 10x140}
    alert_rule_test:
      - {alertname: HccpNoSamples, eval_time: 100m, exp_alerts: []}
      - alertname: HccpNoSamples
        eval_time: 140m
        exp_alerts:
          - exp_labels: {job: hccp, severity: warning, audience: service}
            exp_annotations:
              summary: "No sample has been scored for over an hour."
              runbook: HccpNoSamples

  - name: a rollout stalls
    interval: 1m
    input_series:
      - {series: 'hccp_mismatch{job="hccp", instance="a"}', values: 0x4 1x50}
    alert_rule_test:
      - {alertname: HccpMembersDisagree, eval_time: 20m, exp_alerts: []}
      - alertname: HccpMembersDisagree
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: hccp, severity: warning, audience: service}
            exp_annotations:
              summary: "Members have run with different models or settings for half an hour."
              runbook: HccpMembersDisagree

  - name: records wait briefly, and later for good
    interval: 1m
    input_series:
      - {series: 'hccp_stalled_seconds{job="hccp", instance="a"}', values: 0 70 0 0 0+60x10}
    alert_rule_test:
      - {alertname: HccpStalled, eval_time: 3m, exp_alerts: []}
      - alertname: HccpStalled
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: hccp, instance: a, severity: critical, audience: service}
            exp_annotations:
              summary: "Records wait at member a, and it makes no progress. Its log says why."
              runbook: HccpStalled

  - name: a topic is made anew
    interval: 1m
    input_series:
      - {series: 'hccp_replaced_total{job="hccp", instance="a", topic="sensors"}', values: 0x9 1x9}
    alert_rule_test:
      - {alertname: HccpTopicReplaced, eval_time: 5m, exp_alerts: []}
      - alertname: HccpTopicReplaced
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: hccp, topic: sensors, severity: critical, audience: service}
            exp_annotations:
              summary: "The sensors topic was deleted and made anew."
              runbook: HccpTopicReplaced

  - name: the episodes topic is missing after an upgrade
    interval: 1m
    input_series:
      - {series: 'hccp_keeps_episodes{job="hccp", instance="a"}', values: 0x50}
      - {series: 'hccp_ready{job="hccp", instance="a"}', values: 1x50}
    alert_rule_test:
      - {alertname: HccpEpisodesNotKept, eval_time: 20m, exp_alerts: []}
      - alertname: HccpEpisodesNotKept
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: hccp, severity: warning, audience: service}
            exp_annotations:
              summary: "Members can't write to the episodes topic, so labelled samples will go with the journal."
              runbook: HccpEpisodesNotKept

  - name: two sources drift away from the model
    interval: 1m
    input_series:
      - {series: 'hccp_stale_sources{job="hccp", instance="a"}', values: 0x9 2x50}
    alert_rule_test:
      - {alertname: HccpModelStale, eval_time: 30m, exp_alerts: []}
      - alertname: HccpModelStale
        eval_time: 45m
        exp_alerts:
          - exp_labels: {job: hccp, severity: warning, audience: model}
            exp_annotations:
              summary: "2 sources have long been like no class that the model knows."
              runbook: HccpModelStale
