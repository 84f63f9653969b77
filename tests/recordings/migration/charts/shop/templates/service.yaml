apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  clusterIP: {{ .Values.clusterIP | quote }}
  ports: [{port: 80}]
  selector:
    app: web
{{ include "kit.labels" . | indent 4 }}
