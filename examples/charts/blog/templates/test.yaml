apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-test
  annotations:
    helm.sh/hook: test-success
spec:
  restartPolicy: Never
  containers:
    - name: get
      image: {{ .Values.image | quote }}
      command: [curl, --fail, "http://{{ .Release.Name }}"]
