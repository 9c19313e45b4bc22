# Included by the top-level docker-compose.yml. Nothing here asks for a password, so every port is on loopback.
# Docker takes a free port from each range. `docker compose port grafana 3000` says which.
x-health: &health
  interval: 5s
  timeout: 3s
  retries: 24

# Under umask 077 only its owner may read the checkout. These are root, with no power but to pass file modes.
x-reads-checkout: &reads-checkout
  user: '0:0'
  cap_drop: [ALL]
  cap_add: [DAC_OVERRIDE]
  security_opt: ['no-new-privileges:true']

services:
  # Its image has no shell or HTTP client to run a health check with.
  otel-collector:
    <<: *reads-checkout
    image: otel/opentelemetry-collector:0.130.0
    command: [--config=/etc/otelcol/config.yaml]
    restart: unless-stopped
    volumes:
      - ./collector.yml:/etc/otelcol/config.yaml:ro
    ports:
      - 127.0.0.1:${OTLP_PORT:-4318-4327}:4318
    depends_on: [jaeger]

  # Keeps traces in memory, so they go with the container.
  jaeger:
    image: jaegertracing/jaeger:2.10.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:${JAEGER_PORT:-16686-16695}:16686
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:16686/']

  prometheus:
    <<: *reads-checkout
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:${PROMETHEUS_PORT:-9090-9099}:9090
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:9090/-/ready']

  grafana:
    <<: *reads-checkout
    image: grafana/grafana:12.0.2
    restart: unless-stopped
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: 'true'
      # Explore, where traces are searched, is closed to viewers.
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
      GF_AUTH_DISABLE_LOGIN_FORM: 'true'
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: 'true'
      GF_ANALYTICS_REPORTING_ENABLED: 'false'
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/functions.json
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    ports:
      - 127.0.0.1:${GRAFANA_PORT:-3000-3009}:3000
    depends_on: [prometheus, jaeger]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, 'http://127.0.0.1:3000/api/health']

volumes:
  prometheus:
