# `audience` routes an alert: plant to the control room, model to whoever owns the model, service to
# whoever runs Kafka. `runbook` is a heading of deploy/runbook.md.
groups:
  - name: hccp-plant
    rules:
      # One alert for each incident that is not shelved or in maintenance. The look back bridges a failover.
      # With no desk the members' own counts page, unnamed; the counter catches one shorter than a scrape.
      - alert: HccpIncidentOpen
        expr: |
          max by (job, incident, source, kind, fault, link) (
            max_over_time(hccp_incident_raised_seconds{state!~"shelved|maintenance"}[1m])
            unless on (job, incident) hccp_incident_raised_seconds{state=~"shelved|maintenance"}
          )
          or (
            (
              max_over_time(job:hccp_open_incidents:sum[2m]) > 0
              or sum by (job) (increase(hccp_incident_events_total{event="opened"}[2m])) > 0
            )
            unless on (job) max_over_time(hccp_desk_active[1m]) == 1
          )
        labels: {severity: critical, audience: plant}
        annotations:
          summary: >-
            {{ if $labels.source }}{{ $labels.source }} has a {{ $labels.kind }} incident: {{ $labels.fault }}.
            {{ $labels.link }}{{ else }}An incident is open. `hccp incidents` names the source.{{ end }}
          runbook: HccpIncidentOpen

      - alert: HccpUnknownFault
        expr: |
          max by (job, incident, source, kind, fault, link) (
            max_over_time(hccp_incident_raised_seconds{fault="unknown", state!~"shelved|maintenance"}[1m])
            unless on (job, incident) hccp_incident_raised_seconds{state=~"shelved|maintenance"}
          )
          or (
            max_over_time(job:hccp_unknown_incidents:sum[2m]) > 0
            unless on (job) max_over_time(hccp_desk_active[1m]) == 1
          )
        labels: {severity: critical, audience: plant}
        annotations:
          summary: An open incident matches no known fault.{{ with $labels.link }} {{ . }}{{ end }}
          runbook: HccpUnknownFault

  - name: hccp-guarantee
    rules:
      - alert: HccpErrorAboveEpsilon
        expr: max by (job) (job:hccp_errors:ratio > job:hccp_error_limit:ratio)
        for: 5m
        labels: {severity: warning, audience: model}
        annotations:
          summary: "{{ $value | humanizePercentage }} of sets miss the true class, more than bursts explain."
          runbook: HccpErrorAboveEpsilon

      - alert: HccpClassErrorAboveEpsilon
        expr: |
          max by (job, class) (job_class:hccp_errors:ratio > job_class:hccp_error_limit:ratio)
          and on (job) hccp_member_info{guarantee="per-class"}
        for: 5m
        labels: {severity: warning, audience: model}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the sets for this class miss it."
          runbook: HccpClassErrorAboveEpsilon

      # The interval is an approximation, by which one unlucky check among the first few would be enough.
      - alert: HccpSpotChecksAboveEpsilon
        expr: |
          max by (job) (hccp_spot_check_error_rate{bound="low"}) > job:hccp_epsilon:max
          and max by (job) (hccp_spot_checks{state="answered"}) >= 10
        labels: {severity: warning, audience: model}
        annotations:
          summary: By spot checks, at least {{ $value | humanizePercentage }} of sets miss the true class.
          runbook: HccpSpotChecksAboveEpsilon

      # Past halfway from one class to all of them, a set rules out little.
      - alert: HccpSetsTooLarge
        expr: |
          max by (job) (
            job:hccp_set_size:mean > on (job) group_left () (1 + job:hccp_classes:count) / 2
            and job:hccp_scored:increase >= 200
          )
        for: 30m
        labels: {severity: warning, audience: model}
        annotations:
          summary: Sets hold {{ printf "%.1f" $value }} classes on average, over half of all.
          runbook: HccpSetsTooLarge

      - alert: HccpModelStale
        expr: sum by (job) (hccp_stale_sources) > 0
        for: 30m
        labels: {severity: warning, audience: model}
        annotations:
          summary: "{{ $value }} sources have long been like no class that the model knows."
          runbook: HccpModelStale

      - alert: HccpLabelsDriedUp
        expr: |
          max by (job) (job:hccp_scored:increase{window="1d"}) > 0
          unless sum by (job) (increase(hccp_labelled_total[1d])) > 0
        for: 2d
        labels: {severity: warning, audience: model}
        annotations:
          summary: Samples are scored but none is labelled, so nothing checks or steers the error rate.
          runbook: HccpLabelsDriedUp

  - name: hccp-service
    rules:
      - alert: HccpLag
        expr: |
          sum by (job, topic) (hccp_lag{topic="sensors"})
            > on (job) group_left () 60 * sum by (job) (rate(hccp_latency_seconds_count[5m]))
          or sum by (job, topic) (hccp_lag{topic="labels"}) > 1000
        for: 5m
        labels: {severity: warning, audience: service}
        annotations:
          summary: "{{ $value }} records of the {{ $labels.topic }} topic are waiting."
          runbook: HccpLag

      - alert: HccpStalled
        expr: max by (job, instance) (hccp_stalled_seconds) > 60
        for: 1m
        labels: {severity: critical, audience: service}
        annotations:
          summary: Records wait at member {{ $labels.instance }}, and it makes no progress. Its log says why.
          runbook: HccpStalled

      - alert: HccpTopicReplaced
        expr: |
          sum by (job, topic) (
            (hccp_replaced_total unless hccp_replaced_total offset 1h) or increase(hccp_replaced_total[1h])
          ) > 0
        labels: {severity: critical, audience: service}
        annotations:
          summary: The {{ $labels.topic }} topic was deleted and made anew.
          runbook: HccpTopicReplaced

      - alert: HccpEpisodesNotKept
        expr: min by (job) (hccp_keeps_episodes and hccp_ready == 1) == 0
        for: 30m
        labels: {severity: warning, audience: service}
        annotations:
          summary: Members can't write to the episodes topic, so labelled samples will go with the journal.
          runbook: HccpEpisodesNotKept

      # A member finds a gap as it starts, often before its first scrape, so a new series counts whole.
      - alert: HccpDataSkipped
        expr: |
          sum by (job, topic) (
            (hccp_skipped_total unless hccp_skipped_total offset 1h) or increase(hccp_skipped_total[1h])
          ) > 0
        labels: {severity: critical, audience: service}
        annotations:
          summary: Retention deleted records of the {{ $labels.topic }} topic before they were read.
          runbook: HccpDataSkipped

      - alert: HccpRejections
        expr: |
          sum by (job, topic, reason) (
            (hccp_rejected_total unless hccp_rejected_total offset 15m) or increase(hccp_rejected_total[15m])
          ) > 0
        labels: {severity: warning, audience: service}
        annotations:
          summary: "Records of the {{ $labels.topic }} topic are rejected: {{ $labels.reason }}."
          runbook: HccpRejections

      - alert: HccpMemberDown
        expr: max by (job, instance) (up{job=~"hccp.*"} == 0 or hccp_ready == 0)
        for: 2m
        labels: {severity: warning, audience: service}
        annotations:
          summary: Member {{ $labels.instance }} does not answer or is not ready.
          runbook: HccpMemberDown

      # A member that service discovery has dropped leaves no `up` behind, hence the look back.
      - alert: HccpNoMembers
        expr: |
          (max by (job) (max_over_time(hccp_ready[1d])) unless max by (job) (hccp_ready) == 1)
          or absent_over_time(hccp_ready[1d])
        for: 2m
        labels: {severity: critical, audience: service}
        annotations:
          summary: No member is scoring, so the plant is not being watched.
          runbook: HccpNoMembers

      - alert: HccpNoDesk
        expr: max by (job) (hccp_desk_active) == 0
        for: 10m
        labels: {severity: warning, audience: service}
        annotations:
          summary: No member keeps the board, so the console is out of date and actions wait.
          runbook: HccpNoDesk

      - alert: HccpNoSamples
        expr: max by (job) (job:hccp_scored:increase{window="1h"}) == 0
        for: 1h
        labels: {severity: warning, audience: service}
        annotations:
          summary: No sample has been scored for over an hour.
          runbook: HccpNoSamples

      - alert: HccpMembersDisagree
        expr: max by (job) (hccp_mismatch) == 1
        for: 30m
        labels: {severity: warning, audience: service}
        annotations:
          summary: Members have run with different models or settings for half an hour.
          runbook: HccpMembersDisagree

  - name: hccp-ingest
    rules:
      - alert: HccpIngestStalled
        expr: |
          max by (job) (hccp_ingest_behind_seconds) > 300
          or max by (job) (hccp_ingest_ready) == 0
          or max by (job) (up{job=~"ingest.*"}) == 0
        for: 5m
        labels: {severity: critical, audience: service}
        annotations:
          summary: Ingest is down or minutes behind, so the plant's readings are not being scored.
          runbook: HccpIngestStalled

      - alert: HccpIngestSensorsMissing
        expr: |
          sum by (job, prefix) (hccp_ingest_missing_sensors{reason=~"stale|never_seen"}) > 0
        for: 15m
        labels: {severity: warning, audience: service}
        annotations:
          summary: Samples lack sensors whose tags have stopped coming, or never came.
          runbook: HccpIngestSensorsMissing

      - alert: HccpIngestUnmatched
        expr: |
          sum by (job) (rate(hccp_ingest_readings_total{outcome=~"no_birth|over_limit"}[5m])) > 0
          or sum by (job) (rate(hccp_ingest_rejected_total[5m])) > 0
          or (
            sum by (job) (rate(hccp_ingest_readings_total{outcome="unmatched"}[5m])) > 0
            unless sum by (job) (rate(hccp_ingest_readings_total{outcome="matched"}[5m])) > 0
          )
        for: 10m
        labels: {severity: warning, audience: service}
        annotations:
          summary: Ingest can't use what the plant sends.
          runbook: HccpIngestUnmatched

      - alert: HccpIngestLate
        expr: |
          sum by (job) (rate(hccp_ingest_late_readings_total[5m]))
          > 0.01 * sum by (job) (rate(hccp_ingest_readings_total{outcome="matched"}[5m]))
        for: 10m
        labels: {severity: warning, audience: service}
        annotations:
          summary: Over 1% of readings come after their sample was made.
          runbook: HccpIngestLate

      - alert: HccpIngestSourceSilent
        expr: |
          sum by (job, prefix) (increase(hccp_ingest_silences_total[30m])) > 0
          and sum by (job, prefix) (hccp_ingest_sources{state="silent"}) > 0
        for: 5m
        labels: {severity: warning, audience: service}
        annotations:
          summary: A source has stopped sending, so it is not being watched.
          runbook: HccpIngestSourceSilent
