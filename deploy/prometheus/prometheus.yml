# For the Compose stack. Elsewhere, keep the rule files and a job whose name starts with hccp.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  - job_name: hccp
    dns_sd_configs:
      - names: [member]
        type: A
        port: 9464
        refresh_interval: 5s
  - job_name: ingest
    dns_sd_configs:
      - names: [ingest]
        type: A
        port: 9464
