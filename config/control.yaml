# Commands and jobs, where every message must arrive. The ports let it run beside feed.yaml.
#
#   streamfence serve --config config/control.yaml
#   streamfence publish /control jobs '{"resize": "cat.png"}' --url http://127.0.0.1:9095
#   streamfence tail http://127.0.0.1:9094/control jobs --consumer worker-1

port: 9094
managementPort: 9095
durablePath: streamfence-data

topicPolicies:
  # One command at a time, resent after 2, 4, 8, 16 and 32 s. The topic outcomes tells what became of each.
  - namespace: /control
    topics: [commands]
    deliveryMode: AT_LEAST_ONCE
    ackTimeoutMs: 2000
    maxRetries: 5
    retryBackoff: 2.0
    outcomeTopic: outcomes

  - namespace: /control
    topics: [outcomes]
    overflowAction: SPILL_TO_DISK

  # Jobs are on disk before a publish returns, and wait there for each named consumer.
  - namespace: /control
    topics: [jobs]
    deliveryMode: AT_LEAST_ONCE
    durable: true
    ackTimeoutMs: 30000
    maxInFlight: 16
