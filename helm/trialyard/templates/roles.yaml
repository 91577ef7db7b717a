{{- range $role := list "api" "worker" "scheduler" }}
{{- $own := get $.Values $role }}
{{- $name := printf "%s-%s" (include "trialyard.name" $) $role }}
{{- $this := list $ $role }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "trialyard.labels" $this | nindent 4 }}
  annotations: {{- toYaml $own.serviceAccount.annotations | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "trialyard.labels" $this | nindent 4 }}
spec:
  {{- if eq (dig "autoscaling" "kind" "none" $own) "none" }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  # An old pod stays until a new one works.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 50%}
  selector:
    matchLabels: {{- include "trialyard.selector" $this | nindent 6 }}
  template: {{- include "trialyard.pod" $this | nindent 4 }}
{{- if $own.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "trialyard.labels" $this | nindent 4 }}
spec:
  maxUnavailable: {{ $own.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "trialyard.selector" $this | nindent 6 }}
{{- end }}
{{- end }}
