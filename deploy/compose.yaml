# Redis, two CPU workers, Prometheus and Grafana on one machine. docs/deploy.md has the commands.
name: fenlei

services:
  redis:
    image: redis:7.2
    command:
      - redis-server
      - /etc/redis.conf
      - --requirepass
      - ${REDIS_PASSWORD:?set it in deploy/.env, to letters and digits}
      - --maxmemory
      - ${REDIS_MAXMEMORY:-2gb}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s
      start_period: 5m
    ports: ["127.0.0.1:6379:6379"]
    volumes:
      - ./redis.conf:/etc/redis.conf:ro
      - redis:/data
    restart: unless-stopped

  worker:
    image: fenlei:cpu
    build: { context: .., dockerfile: deploy/Dockerfile, target: cpu }
    command: [worker, news, --stream, news]
    environment:
      FENLEI_URL: redis://:${REDIS_PASSWORD}@redis:6379
      FENLEI_MODEL: ${WORKER_MODEL:-bundled}
      FENLEI_DEVICE: cpu
    deploy:
      replicas: ${WORKERS:-2}
      resources:
        limits: { cpus: "${WORKER_CPUS:-2}" }
    depends_on:
      redis: { condition: service_healthy }
    volumes:
      - ./models:/models:ro
      - kernels:/home/fenlei
    tmpfs: ["/tmp:exec"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    stop_grace_period: 60s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/fenlei/dashboard.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/fenlei.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/fenlei.yml:ro
      - ./grafana/dashboard.json:/etc/fenlei/dashboard.json:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped

volumes:
  redis:
  kernels:
  prometheus:
  grafana:
