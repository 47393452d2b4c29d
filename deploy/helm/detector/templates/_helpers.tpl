{{/* It always contains "detector", by which the alert rules know a pod that has never answered. A StatefulSet's name may have 52 characters. */}}
{{- define "detector.name" -}}
{{- $release := .Release.Name | trunc 43 | trimSuffix "-" -}}
{{- if contains "detector" $release }}{{ $release }}{{ else }}{{ $release }}-detector{{ end -}}
{{- end }}

{{- define "detector.selector" -}}
app.kubernetes.io/name: detector
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "detector.labels" -}}
{{ include "detector.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
