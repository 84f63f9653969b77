{{- define "kit.labels" -}}
heritage: {{ .Release.Service }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "kit.checksum" -}}
{{ toYaml . | sha256sum }}
{{- end -}}
