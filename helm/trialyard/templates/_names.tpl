{{/* It always holds "trialyard", by which the alert rules know the Service, and leaves room for a suffix. */}}
{{- define "trialyard.name" -}}
{{- $release := .Release.Name | replace "." "-" -}}
{{- if gt (len $release) 42 -}}
{{- $release = printf "%s-%s" (trunc 33 $release) (sha256sum $release | trunc 8) -}}
{{- end -}}
{{- contains "trialyard" $release | ternary $release (printf "%s-trialyard" $release) -}}
{{- end }}

{{- define "trialyard.sandboxNamespace" -}}
{{- $name := .Values.sandbox.namespace | default (printf "%s-sandboxes" (include "trialyard.name" .)) -}}
{{- if eq $name .Release.Namespace -}}
{{- fail "sandbox.namespace must not be the release's: whoever may create pods in a namespace can read its Secrets" -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "trialyard.image" -}}
{{- $repository := required "image.repository is required: build deploy/Dockerfile and push it" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{- printf "%s@%s" $repository .Values.image.digest -}}
{{- else -}}
{{- printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) -}}
{{- end -}}
{{- end }}

{{/* This and the next take a list: the root, and a component. */}}
{{- define "trialyard.selector" -}}
app.kubernetes.io/name: trialyard
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "trialyard.labels" -}}
{{ include "trialyard.selector" . }}
{{- with first . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}
{{- end }}

{{/* Takes a list: the root, a component, and the user's labels, which cannot replace ours. */}}
{{- define "trialyard.labelsWith" -}}
{{- merge (include "trialyard.labels" (initial .) | fromYaml) (last . | default dict) | toYaml -}}
{{- end }}
