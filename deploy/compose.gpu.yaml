# Add this to compose.yaml for one worker on the first GPU.
services:
  worker:
    image: fenlei:cuda
    build: { target: cuda }
    environment:
      FENLEI_DEVICE: cuda:0
    deploy:
      replicas: 1
      resources:
        limits: { cpus: "${WORKER_CPUS:-8}" }
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
