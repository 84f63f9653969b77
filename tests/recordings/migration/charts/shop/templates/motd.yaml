apiVersion: v1
kind: ConfigMap
metadata:
  name: motd
data:
  motd: {{ .Values.motd }}
