# docs/production.md says how to start this. It has no default secret: put yours in .env.
name: tercel

x-tercel: &tercel
  image: tercel
  pull_policy: build
  build: .
  init: true
  restart: unless-stopped
  environment:
    TERCEL_HOME: /var/lib/tercel
    TERCEL_DATA_ROOTS: /data
    TERCEL_LOG_FORMAT: json
    TERCEL_DATABASE_URL: postgresql://tercel:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/tercel
    TERCEL_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    TERCEL_STORAGE_URL: s3://tercel
    AWS_ENDPOINT_URL: http://storage:8333
    AWS_DEFAULT_REGION: us-east-1
    AWS_ACCESS_KEY_ID: tercel
    AWS_SECRET_ACCESS_KEY: ${STORAGE_SECRET:?set it in .env}
  depends_on:
    migrate: {condition: service_completed_successfully}

x-worker: &worker
  <<: *tercel
  command: [tercel, worker]
  # NCCL passes tensors between GPUs through shared memory, of which Docker gives 64 MB.
  shm_size: 2gb
  # Longer than a job is given to save a checkpoint.
  stop_grace_period: 40s
  volumes:
    - worker-home:/var/lib/tercel
    - ${TERCEL_DATA:?set it in .env, to the folder that holds your data sets}:/data:ro
  healthcheck:
    test: [CMD, tercel, worker, --check]
    interval: 30s
    start_period: 60s

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    command: [postgres, -p, "5432", -h, 0.0.0.0]
    environment:
      PGDATA: /var/lib/postgresql/data
      POSTGRES_USER: tercel
      POSTGRES_DB: tercel
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    shm_size: 256mb
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -p, "5432", -U, tercel]
      interval: 5s
      start_period: 60s

  # Messages are only hints, so nothing is saved.
  redis:
    image: redis:7.0
    restart: unless-stopped
    command: [redis-server, --bind, 0.0.0.0, --port, "6379", --save, "",
              --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, redis-cli, -e, -p, "6379", ping]
      interval: 5s

  # Its master, volume server and filer take no keys, so they listen inside the container only.
  storage:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    command: [server, -dir=/data, -ip=127.0.0.1, -ip.bind=127.0.0.1, -master.telemetry=false,
              -master.port=9333, -master.volumeSizeLimitMB=1024, -volume.port=8080, -volume.max=0,
              -filer.port=8888, -s3, -s3.ip.bind=0.0.0.0, -s3.port=8333, -s3.port.iceberg=0]
    environment:
      AWS_ACCESS_KEY_ID: tercel
      AWS_SECRET_ACCESS_KEY: ${STORAGE_SECRET:?set it in .env}
    volumes:
      - artifacts:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

  migrate:
    <<: *tercel
    command: [tercel, migrate]
    restart: "no"
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_healthy}
      storage: {condition: service_healthy}

  api:
    <<: *tercel
    command: [tercel, api, --host, 0.0.0.0, --port, "8000"]
    ports:
      - ${TERCEL_LISTEN:-127.0.0.1:8000}:8000
    volumes:
      - api-home:/var/lib/tercel
    healthcheck:
      test: [CMD, python, -c,
             "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/readyz')"]
      interval: 10s
      start_period: 60s

  worker: *worker

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

volumes:
  api-home:
  artifacts:
  database:
  worker-home:
