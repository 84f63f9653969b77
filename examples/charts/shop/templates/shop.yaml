apiVersion: apps/v1
kind: Deployment
metadata: {{ include "common.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{ include "common.labels" . }}
  template:
    metadata:
      labels: {{ include "common.labels" . }}
    spec:
      containers:
        - name: shop
          image: {{ .Values.image | quote }}
          env:
            - {name: POSTGRES_HOST, value: {{ .Values.database | quote }}}
          # The database's own Secret, which exists before this chart is first installed.
          envFrom:
            - secretRef: {name: {{ .Values.database | quote }}}
          readinessProbe:
            httpGet: {path: /health, port: {{ .Values.port }}}
---
{{ include "common.service" . }}
