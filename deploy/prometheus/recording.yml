# Each group of members is one job. Counters are summed over members before any ratio is taken.
# Figures come for two windows: an hour for a fast plant, a day for a slow one.
groups:
  - name: hccp-recording
    rules:
      - record: job:hccp_epsilon:max
        expr: max by (job) (hccp_epsilon)
      - record: job:hccp_open_incidents:sum
        expr: sum by (job) (hccp_open_incidents)
      - record: job:hccp_unknown_incidents:sum
        expr: sum by (job) (hccp_unknown_incidents)
      - record: job:hccp_classes:count
        expr: count by (job) (count by (job, class) (hccp_predictions_total))

      - record: job_class:hccp_labelled:increase
        labels: {window: 1h}
        expr: clamp_min(sum by (job, class) (increase(hccp_labelled_total[1h]) - increase(hccp_retracted_total[1h])), 0)
      - record: job_class:hccp_errors:increase
        labels: {window: 1h}
        expr: clamp_min(sum by (job, class) (increase(hccp_errors_total[1h]) - increase(hccp_retracted_errors_total[1h])), 0)
      - record: job:hccp_scored:increase
        labels: {window: 1h}
        expr: sum by (job) (increase(hccp_latency_seconds_count[1h]))
      - record: job:hccp_set_size:mean
        labels: {window: 1h}
        expr: sum by (job) (increase(hccp_set_size_sum[1h])) / (sum by (job) (increase(hccp_set_size_count[1h])) > 0)

      - record: job_class:hccp_labelled:increase
        labels: {window: 1d}
        expr: clamp_min(sum by (job, class) (increase(hccp_labelled_total[1d]) - increase(hccp_retracted_total[1d])), 0)
      - record: job_class:hccp_errors:increase
        labels: {window: 1d}
        expr: clamp_min(sum by (job, class) (increase(hccp_errors_total[1d]) - increase(hccp_retracted_errors_total[1d])), 0)
      - record: job:hccp_scored:increase
        labels: {window: 1d}
        expr: sum by (job) (increase(hccp_latency_seconds_count[1d]))
      - record: job:hccp_set_size:mean
        labels: {window: 1d}
        expr: sum by (job) (increase(hccp_set_size_sum[1d])) / (sum by (job) (increase(hccp_set_size_count[1d])) > 0)

      - record: job:hccp_labelled:increase
        expr: sum by (job, window) (job_class:hccp_labelled:increase)
      - record: job:hccp_errors:increase
        expr: sum by (job, window) (job_class:hccp_errors:increase)

      # Each member's latest labels, however long they took to come: for plants with few labels a day.
      - record: job:hccp_labelled:increase
        labels: {window: latest}
        expr: sum by (job) (hccp_rolling_labelled)
      - record: job:hccp_errors:increase
        labels: {window: latest}
        expr: sum by (job) (hccp_rolling_errors)

      - record: job:hccp_errors:ratio
        expr: clamp_max(job:hccp_errors:increase / (job:hccp_labelled:increase > 0), 1)
      - record: job_class:hccp_errors:ratio
        expr: clamp_max(job_class:hccp_errors:increase / (job_class:hccp_labelled:increase > 0), 1)

      # The tolerance band: a quarter over ε, plus the burst of errors that the model tolerates.
      - record: job:hccp_burst:errors
        expr: max by (job) (hccp_tolerated_burst)
      - record: job:hccp_error_limit:ratio
        expr: |
          clamp_max(
            job:hccp_burst:errors / on (job) group_right () (job:hccp_labelled:increase > 0)
              + on (job) group_left () 1.25 * job:hccp_epsilon:max,
            1
          )
      - record: job_class:hccp_error_limit:ratio
        expr: |
          clamp_max(
            job:hccp_burst:errors / on (job) group_right () (job_class:hccp_labelled:increase > 0)
              + on (job) group_left () 1.25 * job:hccp_epsilon:max,
            1
          )
