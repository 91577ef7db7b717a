global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - rules.yaml

scrape_configs:
  # The rule TrialyardDown looks for a job with "trialyard" in its name.
  - job_name: trialyard
    authorization:
      credentials_file: /run/secrets/scrape_token
    static_configs:
      - targets: ["api:8400"]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
