# Commands for a fleet of devices. Each device gets only its own, also those sent before it first connected or while the
# server restarted, and the back end learns the fate of each. docs/durable.md walks through it.
#
#   export BACKEND_TOKEN=... JWT_SECRET=...
#   streamfence serve --config config/durable.yaml

managementPort: 9093
durablePath: streamfence-data

# A device brings a JWT whose sub is its name.
authMode: TOKEN
jwt:
  secret: ${JWT_SECRET}
staticTokens:
  backend: ${BACKEND_TOKEN}

topicPolicies:
  # Only device-7 may read cmd.device-7. A command waits a week for it.
  - namespace: /fleet
    topics: ["cmd.{principal}"]
    deliveryMode: AT_LEAST_ONCE
    durable: true
    ackTimeoutMs: 30000
    consumerTtlMs: 604800000
    outcomeTopic: outcomes

  - namespace: /fleet
    topics: [outcomes]
    deliveryMode: AT_LEAST_ONCE
    durable: true
    ackTimeoutMs: 30000
    maxInFlight: 64
    subscribers: [backend]
