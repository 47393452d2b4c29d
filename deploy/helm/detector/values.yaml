image:
  # Build deploy/Dockerfile and push it where your cluster can pull it. No image is published.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# More replicas than the input has partitions stand by.
replicas: 1

# The detector's config file. `source` and `group` are required. The chart sets `metrics` and `kafka.instance`.
config:
  source: ""
  group: ""
  log_format: json

secrets:
  # An existing Secret whose keys become environment variables, such as DETECTOR_KAFKA_PASSWORD.
  env: ""
  # An existing Secret whose keys become files in /etc/detector/secrets, for kafka.ca_file and the like.
  files: ""

# A replica uses one core, so it has no CPU limit. Memory grows with keys × sensors². The limit lets one partition's
# models reach the default `max_memory` and be saved, so that a record is refused before the pod is killed.
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 5Gi}

# Longer than kafka.drain_timeout.
terminationGracePeriodSeconds: 45

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

# These two are for the Prometheus Operator. `labels` are those that your Prometheus selects.
podMonitor:
  enabled: false
  interval: 15s
  labels: {}
prometheusRule:
  # --set-file prometheusRule.file=deploy/prometheus/alerts.yml, in one release only: the rules cover them all.
  file: ""
  labels: {}
