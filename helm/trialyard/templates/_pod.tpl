{{/* The pod of any role. Takes a list: the root, and api, worker, scheduler or migration. */}}
{{- define "trialyard.pod" -}}
{{- $root := first . -}}
{{- $role := last . -}}
{{- $all := $root.Values -}}
{{- $own := get $all $role -}}
{{- $name := include "trialyard.name" $root -}}
{{- $queued := has $role (list "worker" "scheduler") -}}
{{- $reads := ne $role "migration" -}}
{{- $annotations := deepCopy ($own.podAnnotations | default dict) -}}
{{- if $reads -}}
{{- $_ := set $annotations "checksum/settings" (include "trialyard.settings" $root | sha256sum) -}}
{{- end -}}
metadata:
  labels: {{- include "trialyard.labelsWith" (list $root $role $own.podLabels) | nindent 4 }}
  annotations: {{- toYaml $annotations | nindent 4 }}
spec:
  serviceAccountName: {{ $name }}-{{ $role }}
  automountServiceAccountToken: {{ eq $role "worker" }}
  # A Service named trialyard would otherwise set variables that start with TRIALYARD_.
  enableServiceLinks: false
  # As a container's first process, a role that is still starting would ignore SIGTERM.
  shareProcessNamespace: true
  {{- if eq $role "migration" }}
  restartPolicy: Never
  {{- else if eq $role "worker" }}
  terminationGracePeriodSeconds: {{ add $own.graceSeconds 30 }}
  {{- end }}
  securityContext:
    {{- $fixed := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
    {{- merge $fixed ($all.podSecurityContext | default dict) | toYaml | nindent 4 }}
  {{- with $all.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- with pick $own "initContainers" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
  {{- if hasKey $own "topologySpreadConstraints" }}
  topologySpreadConstraints: {{- toYaml $own.topologySpreadConstraints | nindent 4 }}
  {{- else if ne $role "migration" }}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "trialyard.selector" . | nindent 10 }}
  {{- end }}
  containers:
    - name: {{ $role }}
      image: {{ include "trialyard.image" $root | quote }}
      imagePullPolicy: {{ $all.image.pullPolicy }}
      {{- include (printf "trialyard.container.%s" $role) $all | nindent 6 }}
      env:
        - name: TRIALYARD_DATABASE_URL
          valueFrom: {secretKeyRef: {{ toJson $all.secrets.databaseUrl }}}
        {{- if $reads }}
        - name: TRIALYARD_CONFIG
          value: /etc/trialyard/trialyard.toml
        {{- end }}
        {{- if $queued }}
        - name: TRIALYARD_REDIS_URL
          valueFrom: {secretKeyRef: {{ toJson $all.secrets.redisUrl }}}
        {{- else if eq $role "api" }}
        - name: TRIALYARD_TOKEN
          valueFrom: {secretKeyRef: {{ toJson $all.secrets.adminToken }}}
        {{- $optional := dict "optional" (not $all.monitoring.serviceMonitor.enabled) }}
        - name: TRIALYARD_SCRAPE_TOKEN
          valueFrom: {secretKeyRef: {{ merge $optional $all.secrets.scrapeToken | toJson }}}
        {{- end }}
        {{- with $own.env }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- with $own.envFrom }}
      envFrom: {{- toYaml . | nindent 8 }}
      {{- end }}
      resources: {{- toYaml $own.resources | nindent 8 }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $reads }}
        - {name: settings, mountPath: /etc/trialyard, readOnly: true}
        {{- end }}
        {{- with concat $all.volumeMounts ($own.volumeMounts | default list) }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- if $reads }}
    - name: settings
      configMap: {name: {{ $name }}-settings}
    {{- end }}
    {{- with concat $all.volumes ($own.volumes | default list) }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{/* What is particular to each role's container. These take the values. */}}
{{- define "trialyard.container.migration" -}}
args: [migrate]
{{- end }}

{{- define "trialyard.container.api" -}}
args: [api, "--host={{ .listenHost }}", --port=8400]
{{ include "trialyard.probes" 120 }}
readinessProbe:
  httpGet: {path: /readyz, port: http}
  timeoutSeconds: 5
lifecycle:
  # Requests keep arriving until every node has heard that the pod is leaving.
  preStop: {sleep: {seconds: 5}}
{{- end }}

{{- define "trialyard.container.scheduler" -}}
args: [scheduler, "--health-host={{ .listenHost }}", --health-port=8400]
{{ include "trialyard.probes" 120 }}
{{- end }}

{{- define "trialyard.container.worker" -}}
args:
  - worker
  - --concurrency={{ int .worker.concurrency }}
  - --grace-seconds={{ int .worker.graceSeconds }}
  - "--health-host={{ .listenHost }}"
  - --health-port=8400
{{- /* A new worker first runs a sandbox, which may wait for a node and an image. */}}
{{ include "trialyard.probes" (add 120 (.sandbox.settings.start_seconds | default 300)) }}
{{- end }}

{{/* Takes the seconds that starting may take. */}}
{{- define "trialyard.probes" -}}
ports:
  - {name: http, containerPort: 8400}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: {{ div . 2 }}
livenessProbe:
  httpGet: {path: /healthz, port: http}
  timeoutSeconds: 10
  failureThreshold: 6
{{- end }}
