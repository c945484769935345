# One node of a cluster. Every node runs this same file, on ports of its own if they share a machine.
#
#   redis-server --appendonly yes --appendfsync always
#   export REDIS_URL=redis://127.0.0.1:6379
#   streamfence serve --config config/cluster.yaml
#   streamfence serve --config config/cluster.yaml --port 9094 --management-port 9095
#   streamfence tail http://127.0.0.1:9094/app jobs --consumer worker-1
#   streamfence publish /app jobs '{"resize": "cat.png"}'

managementPort: 9093

cluster:
  redisUrl: ${REDIS_URL}

topicPolicies:
  # A new subscriber on any node first gets the latest price of each key.
  - namespace: /app
    topics: ["prices.*"]
    overflowAction: COALESCE
    retain: true

  # Jobs wait in Redis, and a consumer resumes on whichever node it reaches. Redis holds them in memory.
  - namespace: /app
    topics: [jobs]
    deliveryMode: AT_LEAST_ONCE
    durable: true
    ackTimeoutMs: 30000
    maxInFlight: 16
    maxSpillBytes: 268435456
