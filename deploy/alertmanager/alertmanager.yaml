route:
  receiver: team
  group_by: [alertname, project, schedule]
  group_wait: 30s
  group_interval: 5m
  # A nightly eval has nothing new to say before the next night.
  repeat_interval: 24h

inhibit_rules:
  - source_matchers: ['alertname="TrialyardNoScheduler"']
    target_matchers: ['alertname=~"TrialyardQueueStuck|TrialyardScheduleMissed"']
    equal: [job, namespace]
  - source_matchers: ['alertname="TrialyardBudgetSpent"']
    target_matchers: ['alertname="TrialyardBudgetLow"']
    equal: [job, namespace, project, schedule]

receivers:
  # Until it is given somewhere to send them, alerts show only in Alertmanager itself. For example:
  #   webhook_configs: [{url: "https://example.com/alerts", send_resolved: true}]
  - name: team
