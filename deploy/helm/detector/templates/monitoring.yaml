{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "detector.name" . }}
  labels: {{- merge (include "detector.labels" . | fromYaml) .Values.podMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "detector.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {targetLabel: job, replacement: {{ include "detector.name" . }}}
        # The pod's name outlives its address.
        - {targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name]}
{{- end }}
{{- with .Values.prometheusRule.file }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "detector.name" $ }}
  labels: {{- merge (include "detector.labels" $ | fromYaml) $.Values.prometheusRule.labels | toYaml | nindent 4 }}
spec: {{- fromYaml . | toYaml | nindent 2 }}
{{- end }}
