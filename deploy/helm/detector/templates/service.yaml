apiVersion: v1
kind: Service
metadata:
  name: {{ include "detector.name" . }}
  labels: {{- include "detector.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A replica that is restoring must still be scraped.
  publishNotReadyAddresses: true
  selector: {{- include "detector.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
