apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
  labels:
{{ include "kit.labels" . | indent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1024Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: {app: web}
spec:
  replicas: 2
  selector:
    matchLabels:
      app: web
{{ include "kit.labels" . | indent 6 }}
  template:
    metadata:
      labels:
        app: web
        version: "v{{ .Chart.AppVersion }}0"
{{ include "kit.labels" . | indent 8 }}
      annotations:
        conf: {{ include "kit.checksum" .Values.conf | quote }}
        etc: {{ include (print .Chart.Name "/config.yaml") . | sha256sum | quote }}
        service: {{ include (print .Chart.Name "/service.yaml") . | sha256sum | quote }}
    spec:
      containers:
        - {name: web, image: "web:1", resources: {requests: {cpu: 0.5}}}
