global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts find the servers by this name. /metrics needs no key.
  - job_name: leasefence
    static_configs:
      - targets: ["leasefence:7433"]
