# A StatefulSet only for its stable pod names, which are the instance ids. The models live in Kafka.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "detector.name" . }}
  labels: {{- include "detector.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ include "detector.name" . }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "detector.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "detector.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ toYaml .Values.config | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # A service named detector-something would otherwise set DETECTOR_ variables.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      {{- range $name := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $name }}
      {{ $name }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: detector
          image: "{{ required "set image.repository to your build of deploy/Dockerfile" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [run]
          env:
            - {name: DETECTOR_CONFIG, value: /etc/detector/config/detector.yaml}
            - {name: DETECTOR_METRICS, value: "0.0.0.0:9464"}
            - name: DETECTOR_KAFKA_INSTANCE
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          {{- with .Values.secrets.env }}
          envFrom:
            - secretRef: {name: {{ . | quote }}}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 9464}
          # Liveness fails for a stuck loop. While a run that reads Kafka waits for brokers, only readiness fails.
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 5
            failureThreshold: 9
          readinessProbe:
            httpGet: {path: /-/ready, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/detector/config, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.secrets.files }}
            - {name: secrets, mountPath: /etc/detector/secrets, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "detector.name" . }}}
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
        {{- with .Values.secrets.files }}
        - name: secrets
          secret: {secretName: {{ . | quote }}, defaultMode: 288} # 0440
        {{- end }}
