apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "trialyard.name" . }}-settings
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "trialyard.labels" (list . "settings") | nindent 4 }}
data:
  trialyard.toml: {{ include "trialyard.settings" . | toJson }}
