{{ include "common.website" (list . (printf "<h1>%s</h1>" (html .Values.title))) }}
