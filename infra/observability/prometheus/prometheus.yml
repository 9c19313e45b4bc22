global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: evenkeel
    static_configs:
      - targets: ['ingest:9440', 'dispatch:9440', 'runner-1:9440', 'runner-2:9440', 'webhooks:9440', 'console:9440']
