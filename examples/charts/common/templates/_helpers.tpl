{{- define "common.labels" -}}
{app: {{ .Chart.Name | quote }}, release: {{ .Release.Name | quote }}}
{{- end -}}

{{- define "common.metadata" -}}
{name: {{ .Release.Name | quote }}, labels: {{ include "common.labels" . }}}
{{- end -}}

{{- define "common.service" -}}
apiVersion: v1
kind: Service
metadata: {{ include "common.metadata" . }}
spec:
  selector: {{ include "common.labels" . }}
  ports:
    - port: {{ .Values.port }}
{{- end -}}

{{/* nginx serving one page. Takes a list of the chart's context and the page. */}}
{{- define "common.website" -}}
{{- $root := index . 0 -}}
{{- $page := index . 1 -}}
apiVersion: v1
kind: ConfigMap
metadata: {{ include "common.metadata" $root }}
data:
  index.html: {{ $page | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "common.metadata" $root }}
spec:
  replicas: {{ $root.Values.replicas }}
  selector:
    matchLabels: {{ include "common.labels" $root }}
  template:
    metadata:
      labels: {{ include "common.labels" $root }}
      annotations:
        checksum/page: {{ sha256sum $page | quote }}
    spec:
      containers:
        - name: nginx
          image: {{ $root.Values.image | quote }}
          readinessProbe:
            httpGet: {path: /, port: 80}
          volumeMounts:
            - {name: page, mountPath: /usr/share/nginx/html}
      volumes:
        - name: page
          configMap: {name: {{ $root.Release.Name | quote }}}
---
{{ include "common.service" $root }}
{{- end -}}
