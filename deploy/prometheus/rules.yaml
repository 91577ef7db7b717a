# Every API replica reports the same figures, so these rules take the max over replicas, never the sum.
# To link alerts to your copy of the docs, set the external label `trialyard_docs` to its address.
groups:
  - name: trialyard-evals
    rules:
      # These two keep their last values while no replica answers, so that a restart resolves no alert.
      - record: schedule:trialyard_drift_firing:max
        expr: |
          max by (job, namespace, project, schedule, step) (trialyard_drift_firing)
          or (schedule:trialyard_drift_firing:max unless on (job, namespace, project) trialyard_queue_depth)
      - record: subject:trialyard_alert_firing:max
        expr: |
          max by (job, namespace, project, schedule, kind, subject) (trialyard_alert_firing)
          or (subject:trialyard_alert_firing:max unless on (job, namespace, project) trialyard_queue_depth)

      - alert: TrialyardDrift
        expr: schedule:trialyard_drift_firing:max == 1
        labels: {severity: critical}
        annotations:
          summary: "Reliability dropped in {{ $labels.project }}/{{ $labels.schedule }}{{ with $labels.step }}, at the step {{ . }}{{ end }}"
          description: "`trialyard alert list` says by how much, in which cases, and what changed."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyarddrift'

      - alert: TrialyardRise
        expr: subject:trialyard_alert_firing:max{kind=~"cost|latency|inventions"}
        labels: {severity: warning}
        annotations:
          summary: "A rise in {{ $labels.kind }} in {{ $labels.project }}/{{ $labels.schedule }}"
          description: "`trialyard alert list` says by how much, at which step, and what changed."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardrise'

      - alert: TrialyardGateFailed
        expr: subject:trialyard_alert_firing:max{kind="gate"}
        labels: {severity: critical}
        annotations:
          summary: "The last night of {{ $labels.project }}/{{ $labels.schedule }} failed its gate"
          description: "`trialyard alert list` names the rule."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardgatefailed'

      - alert: TrialyardJobIncomplete
        expr: subject:trialyard_alert_firing:max{kind="incomplete"}
        labels: {severity: warning}
        annotations:
          summary: "The last night of {{ $labels.project }}/{{ $labels.schedule }} is incomplete"
          description: "Too few trials were graded to say anything of reliability. `trialyard alert list` gives the cause."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardjobincomplete'

      - alert: TrialyardScheduleMissed
        expr: |
          max by (job, namespace, project, schedule) (subject:trialyard_alert_firing:max{kind="missed"})
          or time() - max by (job, namespace, project, schedule) (trialyard_schedule_next_due_timestamp_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.project }}/{{ $labels.schedule }} did not run when it was due"
          description: "`trialyard alert list` gives the cause, unless no scheduler is running."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardschedulemissed'

      - alert: TrialyardServedModelChanged
        expr: subject:trialyard_alert_firing:max{kind="model_changed"}
        labels: {severity: info}
        annotations:
          summary: "Another model is answering in {{ $labels.project }}/{{ $labels.schedule }}"
          description: "The job asks for the same model as before. `trialyard alert list` says what served it then and now."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardservedmodelchanged'

      - alert: TrialyardModelRetiring
        expr: subject:trialyard_alert_firing:max{kind="model_retiring"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.subject }} retires within 60 days, and {{ $labels.project }} uses it"
          description: "`trialyard models list` gives the date and the replacement."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardmodelretiring'

      - alert: TrialyardModelRetired
        expr: subject:trialyard_alert_firing:max{kind="model_retired"}
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.subject }} is retired, and {{ $labels.project }} uses it"
          description: "Jobs that name it are refused. `trialyard models list` gives the replacement."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardmodelretired'

  - name: trialyard-service
    rules:
      - alert: TrialyardBudgetLow
        expr: |
          max by (job, namespace, project, schedule) (trialyard_budget_spent_usd)
          / max by (job, namespace, project, schedule) (trialyard_budget_limit_usd > 0) >= 0.8
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.project }}{{ with $labels.schedule }}/{{ . }}{{ end }} has spent {{ $value | humanizePercentage }} of its monthly budget"
          description: "Its jobs stop when the rest is gone."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardbudgetlow'

      # Not 1: a call needs room for its worst case, so the last of a budget is never spent.
      - alert: TrialyardBudgetSpent
        expr: |
          max by (job, namespace, project, schedule) (trialyard_budget_spent_usd)
          / max by (job, namespace, project, schedule) (trialyard_budget_limit_usd > 0) >= 0.98
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.project }}{{ with $labels.schedule }}/{{ . }}{{ end }} has spent its monthly budget"
          description: "Its jobs stop, or are about to, until the month ends or the budget is raised."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardbudgetspent'

      # Not by age: the last trial of a large job rightly waits for hours.
      - alert: TrialyardQueueStuck
        expr: |
          max by (job, namespace, project) (trialyard_queue_unserved) > 0
          or (
            max by (job, namespace, project) (trialyard_queue_depth) > 0
            and max by (job, namespace, project) (trialyard_queue_running) == 0
          )
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Work{{ with $labels.project }} in {{ . }}{{ end }} has waited 15 minutes, and no worker is taking it"
          description: "Check the workers, their providers and Redis."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardqueuestuck'

      - alert: TrialyardOutage
        expr: max by (job, namespace, project) (trialyard_job_waiting_seconds{kind="outage"}) > 900
        labels: {severity: warning}
        annotations:
          summary: "A job in {{ $labels.project }} has waited 15 minutes for a provider or a target"
          description: "The job's page gives the cause, and the time at which it stops."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardoutage'

      - alert: TrialyardNoScheduler
        expr: max by (job, namespace) (trialyard_schedulers) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No scheduler is running"
          description: "No work is handed out, no schedule fires and no drift is noticed."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyardnoscheduler'

      - alert: TrialyardDown
        expr: |
          max by (job, namespace) (up{job=~".*trialyard.*"}) == 0
          or (
            max by (job, namespace) (max_over_time(up{job=~".*trialyard.*"}[1d]))
            unless max by (job, namespace) (up{job=~".*trialyard.*"})
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of Trialyard's API can be scraped"
          description: "The API or its database is down, or the scrape token is no longer valid."
          runbook_url: '{{ or $externalLabels.trialyard_docs "docs" }}/runbook.md#trialyarddown'
