{{- /* The files are links into deploy/. `helm package` puts copies in their place. */}}
{{- $name := include "trialyard.name" . }}
{{- with .Values.monitoring.serviceMonitor }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "trialyard.labelsWith" (list $ "monitoring" .labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "trialyard.selector" (list $ "api") | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .interval }}
      authorization:
        credentials: {{ toJson $.Values.secrets.scrapeToken }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "trialyard.labelsWith" (list $ "monitoring" .labels) | nindent 4 }}
spec:
  {{- $rules := $.Files.Get "files/rules.yaml" | fromYaml }}
  groups: {{- required "files/rules.yaml must be a link to deploy/prometheus/rules.yaml" $rules.groups | toYaml | nindent 4 }}
{{- end }}
{{- end }}
{{- with .Values.monitoring.dashboard }}
{{- if .enabled }}
{{- $dashboard := $.Files.Get "files/dashboard.json" }}
{{- $_ := required "files/dashboard.json must be a link to deploy/grafana/dashboard.json" (fromJson $dashboard).panels }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "trialyard.labelsWith" (list $ "monitoring" .labels) | nindent 4 }}
  annotations: {{- toYaml .annotations | nindent 4 }}
data:
  trialyard.json: {{ toJson $dashboard }}
{{- end }}
{{- end }}
