apiVersion: apps/v1
kind: Deployment
metadata: {{ include "common.metadata" . }}
spec:
  selector:
    matchLabels: {{ include "common.labels" . }}
  template:
    metadata:
      labels: {{ include "common.labels" . }}
    spec:
      containers:
        - name: memcached
          image: {{ .Values.image | quote }}
          args: ["-m", {{ .Values.megabytes | quote }}]
          readinessProbe:
            tcpSocket: {port: {{ .Values.port }}}
---
{{ include "common.service" . }}
