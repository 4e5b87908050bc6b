global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# One job for each Redis: the alerts and the dashboard tell Redis servers apart by the job's name.
scrape_configs:
  - job_name: fenlei
    dns_sd_configs:
      - { names: [worker], type: A, port: 9810 }
