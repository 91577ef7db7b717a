# promtool test rules deploy/prometheus/rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: two replicas raise one drift alert, which outlasts failed scrapes and ends on recovery
    interval: 1m
    external_labels: {trialyard_docs: "https://docs.example"}
    input_series:
      - {series: 'trialyard_drift_firing{instance="a",project="p",schedule="s"}', values: 0 stale _x28 0x5}
      - {series: 'trialyard_drift_firing{instance="a",project="p",schedule="s",step="extract"}', values: _ 1x3 stale}
      - {series: 'trialyard_drift_firing{instance="b",project="p",schedule="s",step="extract"}', values: _ 1x3 stale}
      - {series: 'trialyard_queue_depth{instance="a",project="p"}', values: 0x4 stale _x24 0x5}
    alert_rule_test:
      - {eval_time: 0m, alertname: TrialyardDrift, exp_alerts: []}
      - eval_time: 2m
        alertname: TrialyardDrift
        exp_alerts: &drift
          - exp_labels: {project: p, schedule: s, step: extract, severity: critical}
            exp_annotations:
              summary: Reliability dropped in p/s, at the step extract
              description: "`trialyard alert list` says by how much, in which cases, and what changed."
              runbook_url: https://docs.example/runbook.md#trialyarddrift
      - {eval_time: 29m, alertname: TrialyardDrift, exp_alerts: *drift}
      - {eval_time: 30m, alertname: TrialyardDrift, exp_alerts: []}

  - name: each kind of stored alert raises its own rule, and none raises drift
    interval: 1m
    input_series:
      - {series: 'trialyard_alert_firing{project="p",kind="incomplete",subject="a"}', values: 1x2 stale}
      - {series: 'trialyard_alert_firing{project="p",kind="gate",subject="b"}', values: 1x2 stale}
      - {series: 'trialyard_alert_firing{project="p",kind="latency",subject="c"}', values: 1x2 stale}
      - {series: 'trialyard_alert_firing{project="p",kind="model_changed",subject="d"}', values: 1x2 stale}
      - {series: 'trialyard_alert_firing{project="p",kind="model_retiring",subject="e"}', values: 1x2 stale}
      - {series: 'trialyard_alert_firing{project="p",kind="model_retired",subject="f"}', values: 1x2 stale}
      - {series: 'trialyard_queue_depth{project="p"}', values: 0x5}
    promql_expr_test:
      - expr: &firing count by (alertname, schedule, subject) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="TrialyardJobIncomplete",subject="a"}', value: 1}
          - {labels: '{alertname="TrialyardGateFailed",subject="b"}', value: 1}
          - {labels: '{alertname="TrialyardRise",subject="c"}', value: 1}
          - {labels: '{alertname="TrialyardServedModelChanged",subject="d"}', value: 1}
          - {labels: '{alertname="TrialyardModelRetiring",subject="e"}', value: 1}
          - {labels: '{alertname="TrialyardModelRetired",subject="f"}', value: 1}
      - {expr: *firing, eval_time: 4m, exp_samples: []}

  - name: a schedule is missed when it is refused or a quarter of an hour late, and once if both
    interval: 1m
    input_series:
      - {series: 'trialyard_schedule_next_due_timestamp_seconds{schedule="late"}', values: 60x20}
      - {series: 'trialyard_schedule_next_due_timestamp_seconds{schedule="punctual"}', values: 60+60x20}
      - {series: 'trialyard_schedule_next_due_timestamp_seconds{schedule="refused"}', values: 60x20}
      - {series: 'trialyard_alert_firing{kind="missed",schedule="refused",subject="refused"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="TrialyardScheduleMissed",schedule="refused"}', value: 1}
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="TrialyardScheduleMissed",schedule="late"}', value: 1}
          - {labels: '{alertname="TrialyardScheduleMissed",schedule="refused"}', value: 1}

  - name: budgets warn at 80%, and replicas do not add up
    interval: 1m
    input_series:
      - {series: 'trialyard_budget_spent_usd{instance="a",schedule="s"}', values: 79 80 99}
      - {series: 'trialyard_budget_spent_usd{instance="b",schedule="s"}', values: 79 80 99}
      - {series: 'trialyard_budget_limit_usd{instance="a",schedule="s"}', values: 100x2}
    promql_expr_test:
      - {expr: *firing, eval_time: 0m, exp_samples: []}
      - expr: *firing
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="TrialyardBudgetLow",schedule="s"}', value: 1}
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="TrialyardBudgetLow",schedule="s"}', value: 1}
          - {labels: '{alertname="TrialyardBudgetSpent",schedule="s"}', value: 1}

  - name: a queue is stuck when nothing takes from it, not when it is long
    interval: 1m
    input_series:
      - {series: 'trialyard_queue_depth{project="busy"}', values: 9000x20}
      - {series: 'trialyard_queue_running{project="busy"}', values: 32x20}
      - {series: 'trialyard_queue_depth{project="still"}', values: 5x20}
      - {series: 'trialyard_queue_running{project="still"}', values: 0x20}
      - {series: 'trialyard_queue_unserved{project="unserved"}', values: 5x20}
      - {series: 'trialyard_queue_running{project="unserved"}', values: 32x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: count by (alertname, project) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="TrialyardQueueStuck",project="still"}', value: 1}
          - {labels: '{alertname="TrialyardQueueStuck",project="unserved"}', value: 1}

  - name: a long wait alerts if it is for an outage, and not for a rate limit
    interval: 1m
    input_series:
      - {series: 'trialyard_job_waiting_seconds{project="down",kind="outage"}', values: 0+60x20}
      - {series: 'trialyard_job_waiting_seconds{project="slow",kind="rate_limit"}', values: 0+60x20}
    promql_expr_test:
      - {expr: *firing, eval_time: 14m, exp_samples: []}
      - expr: count by (alertname, project) (ALERTS{alertstate="firing"})
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="TrialyardOutage",project="down"}', value: 1}

  - name: the service is down only when every replica is
    interval: 1m
    input_series:
      - {series: 'up{job="trialyard",instance="a"}', values: 0x20}
      - {series: 'up{job="trialyard",instance="b"}', values: 1x9 0x10}
      - {series: 'trialyard_schedulers{job="trialyard",instance="b"}', values: 1 0x8 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: []}
      - {expr: *firing, eval_time: 9m, exp_samples: [{labels: '{alertname="TrialyardNoScheduler"}', value: 1}]}
      - {expr: *firing, eval_time: 16m, exp_samples: [{labels: '{alertname="TrialyardDown"}', value: 1}]}

  - name: the service is down when its last replica has gone
    interval: 1m
    input_series:
      - {series: 'up{job="trialyard",instance="a"}', values: 1x4 stale}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - {expr: *firing, eval_time: 12m, exp_samples: [{labels: '{alertname="TrialyardDown"}', value: 1}]}
