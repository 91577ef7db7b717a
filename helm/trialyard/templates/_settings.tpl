{{- define "trialyard.settings" -}}
{{- if regexMatch "(?m)^\\s*(\\[\\s*)?sandbox\\s*[].=]" .Values.settings -}}
{{- fail "settings must have no [sandbox] table: use sandbox.settings and sandbox.kubernetes" -}}
{{- end -}}
{{ .Values.settings }}

[sandbox]
backend = "kubernetes"
{{- range $key, $value := .Values.sandbox.settings }}
{{ $key }} = {{ include "trialyard.toml" $value }}
{{- end }}

[sandbox.kubernetes]
namespace = {{ include "trialyard.sandboxNamespace" . | quote }}
{{- range $key, $value := .Values.sandbox.kubernetes }}
{{ $key }} = {{ include "trialyard.toml" $value }}
{{- end }}
{{ end }}

{{/* One value. Helm's toToml would write the whole number 1024 as 1024.0, which the settings refuse. */}}
{{- define "trialyard.toml" -}}
{{- $parts := list -}}
{{- if kindIs "map" . -}}
{{- range $key, $value := . -}}
{{- $parts = append $parts (printf "%s = %s" (toJson $key) (include "trialyard.toml" $value)) -}}
{{- end -}}
{{- printf "{%s}" (join ", " $parts) -}}
{{- else if kindIs "slice" . -}}
{{- range . -}}
{{- $parts = append $parts (include "trialyard.toml" .) -}}
{{- end -}}
{{- printf "[%s]" (join ", " $parts) -}}
{{- else -}}
{{- toJson . -}}
{{- end -}}
{{- end }}
