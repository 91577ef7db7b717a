{{- $name := include "trialyard.name" . }}
{{- $scaling := .Values.worker.autoscaling }}
{{- if ne $scaling.kind "none" }}
{{- if gt (int $scaling.minReplicas) (int $scaling.maxReplicas) }}
{{- fail "worker.autoscaling.minReplicas is above maxReplicas" }}
{{- end }}
{{- if eq $scaling.kind "keda" }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{- else }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{- end }}
metadata:
  name: {{ $name }}-worker
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "trialyard.labels" (list . "worker") | nindent 4 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ $name }}-worker
  {{- if eq $scaling.kind "keda" }}
  minReplicaCount: {{ int $scaling.minReplicas }}
  maxReplicaCount: {{ int $scaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: {{ int $scaling.scaleDownSeconds }}}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ required "worker.autoscaling.prometheusUrl is required with keda" $scaling.prometheusUrl | quote }}
        query: 'sum(max by (project) (trialyard_queue_demand{namespace="{{ .Release.Namespace }}",job="{{ $name }}"}))'
        threshold: {{ int .Values.worker.concurrency | quote }}
        # No answer is not an empty queue.
        ignoreNullValues: "false"
      {{- with $scaling.authentication }}
      authenticationRef: {name: {{ quote . }}}
      {{- end }}
  {{- else }}
  minReplicas: {{ int $scaling.minReplicas }}
  maxReplicas: {{ int $scaling.maxReplicas }}
  behavior:
    scaleDown: {stabilizationWindowSeconds: {{ int $scaling.scaleDownSeconds }}}
  metrics:
    - type: External
      external:
        metric:
          name: trialyard_queue_demand
          selector:
            matchLabels: {job: {{ $name }}}
        target:
          type: AverageValue
          averageValue: {{ int .Values.worker.concurrency | quote }}
  {{- end }}
{{- end }}
