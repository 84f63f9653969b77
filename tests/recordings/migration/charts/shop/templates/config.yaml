apiVersion: v1
kind: ConfigMap
metadata:
  name: etc
data:
  banner: {{ .Files.Get "./banner.txt" | quote }}
  unfound: {{ .Files.Get "banner.txt" | quote }}
  lines: {{ .Files.Lines "etc/app.ini" | len | quote }}
{{ (.Files.Glob "etc/*").AsConfig | indent 2 }}
