image:
  # Required: where you pushed the image that deploy/Dockerfile builds.
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Keys of Secrets that you make in the release's namespace. The chart makes none.
secrets:
  databaseUrl: {name: trialyard, key: database-url}
  redisUrl: {name: trialyard, key: redis-url}
  adminToken: {name: trialyard, key: admin-token}
  # Needed only with monitoring.serviceMonitor.
  scrapeToken: {name: trialyard, key: scrape-token}

# trialyard.toml, as text: providers, targets, hosts, webhooks and sign-in. [sandbox] comes from `sandbox` below.
# It is kept in a ConfigMap, so it names the variables that hold keys, and never a key.
settings: ""

# "::" in a cluster that has only IPv6.
listenHost: 0.0.0.0

# For every pod of Trialyard's own: a database's CA certificate, say.
volumes: []
volumeMounts: []
podSecurityContext:
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001

# api, worker, scheduler and migration each also take: env, envFrom, volumes, volumeMounts, initContainers,
# podLabels, podAnnotations, nodeSelector, tolerations, affinity, topologySpreadConstraints, priorityClassName.
api:
  replicas: 2
  # The place for the OIDC client's secret.
  envFrom: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}
  serviceAccount: {annotations: {}}
  disruptionBudget: {enabled: true, maxUnavailable: 1}

worker:
  # Not used with autoscaling.
  replicas: 2
  # Trials, and so sandbox pods, that each worker runs at once.
  concurrency: 32
  # How long a worker that is told to stop lets calls in flight finish. One that is cut off is paid for twice.
  graceSeconds: 120
  # The place for providers' keys and targets' credentials: [{secretRef: {name: trialyard-keys}}]
  envFrom: []
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}
  serviceAccount: {annotations: {}}
  disruptionBudget: {enabled: true, maxUnavailable: 25%}
  autoscaling:
    # `keda` asks Prometheus. `hpa` needs an adapter that serves the external metric trialyard_queue_demand.
    kind: none
    minReplicas: 1
    maxReplicas: 10
    scaleDownSeconds: 300
    # For keda: where Prometheus is, and the name of a TriggerAuthentication if it wants one.
    prometheusUrl: ""
    authentication: ""

scheduler:
  replicas: 2
  # The place for webhooks' secrets.
  envFrom: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
  serviceAccount: {annotations: {}}
  disruptionBudget: {enabled: true, maxUnavailable: 1}

migration:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}
  serviceAccount: {annotations: {}}

service:
  type: ClusterIP
  port: 8400
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  # Uploads are up to 256 MB, which is more than most controllers allow by default.
  annotations: {}

sandbox:
  # Default: the release's full name and "-sandboxes". Nothing else should be in it.
  namespace: ""
  # With false, make it yourself, with the label pod-security.kubernetes.io/enforce=restricted.
  createNamespace: true
  # These two are keys of [sandbox] and [sandbox.kubernetes], as docs/sandboxes.md names them.
  settings: {}
  kubernetes: {}
  # The `hard` of a ResourceQuota. A trial that finds it full waits.
  quota:
    pods: 1000
    requests.cpu: 100
    requests.memory: 128Gi

monitoring:
  # Give each the labels by which your Prometheus or Grafana selects them.
  serviceMonitor: {enabled: false, labels: {}, interval: 30s}
  prometheusRule: {enabled: false, labels: {}}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
    annotations: {}
