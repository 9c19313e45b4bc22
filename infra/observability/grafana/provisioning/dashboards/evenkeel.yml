apiVersion: 1
providers:
  - name: evenkeel
    type: file
    options:
      path: /etc/grafana/dashboards
