{{- $_ := required "set config.source to kafka://HOST:PORT/TOPIC" .Values.config.source }}
{{- $_ = required "set config.group: without a consumer group, a restart loses every model" .Values.config.group }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "detector.name" . }}
  labels: {{- include "detector.labels" . | nindent 4 }}
data:
  detector.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
