apiVersion: v1
kind: Secret
metadata: {{ include "common.metadata" . }}
data:
  POSTGRES_PASSWORD: {{ required "set a password" .Values.password | b64enc | quote }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{ include "common.metadata" . }}
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: {{ .Values.storage | quote }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ include "common.metadata" . }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: 1
  selector:
    matchLabels: {{ include "common.labels" . }}
  template:
    metadata:
      labels: {{ include "common.labels" . }}
    spec:
      containers:
        - name: postgres
          image: {{ .Values.image | quote }}
          envFrom:
            - secretRef: {name: {{ .Release.Name | quote }}}
          readinessProbe:
            exec: {command: [pg_isready]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data, subPath: data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: {{ .Release.Name | quote }}}
---
{{ include "common.service" . }}
