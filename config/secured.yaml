# A server for the internet: TLS, a token for every client, and a private topic for each user.
# The secrets come from the environment. Make each with `openssl rand -hex 32`.
#
#   export STREAMFENCE_MANAGEMENT_TOKEN=... BACKEND_TOKEN=... JWT_SECRET=...
#   streamfence serve --config config/secured.yaml

host: 0.0.0.0
port: 9443
origin: [https://app.example.com]

# A renewed certificate is picked up with no restart.
transportMode: WSS
tls:
  certChainPemPath: tls/fullchain.pem
  privateKeyPemPath: tls/privkey.pem

# The management port stays on loopback.
managementPort: 9093
managementToken: ${STREAMFENCE_MANAGEMENT_TOKEN}

# Users bring a JWT from your login service, and its sub is their principal.
authMode: TOKEN
jwt:
  secret: ${JWT_SECRET}
  audience: streamfence
staticTokens:
  backend: ${BACKEND_TOKEN}

# Clients here send only small requests.
maxFramePayloadLength: 65536
maxHttpContentLength: 65536

topicPolicies:
  # Any user may read the news.
  - namespace: /app
    topics: [news]
    overflowAction: DROP_OLDEST

  # Only alice may read inbox.alice.
  - namespace: /app
    topics: ["inbox.{principal}"]
    deliveryMode: AT_LEAST_ONCE
    ackTimeoutMs: 5000
    maxRetries: 5

  # Any user may send a request, and only the back end reads them.
  - namespace: /app
    topics: [requests]
    deliveryMode: AT_LEAST_ONCE
    maxQueuedMessagesPerClient: 1024
    maxInFlight: 32
    maxRetries: 5
    allowClientPublish: true
    subscribers: [backend]
