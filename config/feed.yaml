# Live data, where a fresh value is worth more than a complete history.
#
#   streamfence serve --config config/feed.yaml
#   streamfence tail http://127.0.0.1:9092/feed prices
#   streamfence publish /feed prices '{"price": 42.5}' --key ACME

port: 9092
managementPort: 9093

topicPolicies:
  # A slow client gets the latest price of each key, and a new one starts with all of them.
  - namespace: /feed
    topics: [prices]
    overflowAction: COALESCE
    maxQueuedMessagesPerClient: 1024
    retain: true

  # Each message is the whole state, so a slow client needs only the last.
  - namespace: /feed
    topics: [snapshot]
    overflowAction: SNAPSHOT_ONLY
    maxQueuedBytesPerClient: 4194304
    retain: true

  # A slow client skips the oldest trades, and a gap event tells it how many.
  - namespace: /feed
    topics: [trades.*]
    overflowAction: DROP_OLDEST
    maxQueuedMessagesPerClient: 256
