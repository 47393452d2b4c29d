# Azure Event Hubs, through its Kafka endpoint. These settings follow its documentation, and have not been run on it.
#
#     DETECTOR_KAFKA_PASSWORD='Endpoint=sb://...' detector check --config configs/event-hubs.yaml
#
# Create the event hubs beforehand: detector.state with the policy Compact and as many partitions as readings,
# detector.commands with one partition, and events.

source: kafka://NAMESPACE.servicebus.windows.net:9093/readings
group: detector
events: kafka://NAMESPACE.servicebus.windows.net:9093/events

kafka:
  tls: true
  sasl: PLAIN
  username: $ConnectionString
  timeout: 1m                 # it may take 20 s over a request
  session_timeout: 30s
  drain_timeout: 2m
  guarantee: at-least-once    # leave this out on a tier that has transactions
  create_topics: false
