# Replace the two webhooks with your own pager and ticket system.
route:
  receiver: tickets
  group_by: [alertname, instance]
  routes:
    - matchers: ['severity="page"']
      receiver: pager
      group_wait: 10s
      group_interval: 1m
      repeat_interval: 1h

# Tell the cause, and not its consequences too.
inhibit_rules:
  - source_matchers: ['alertname="LinescanDown"']
    target_matchers: ['alertname!="LinescanDown"']
    equal: [instance]
  - source_matchers: ['alertname="LinescanCameraBlind"']
    target_matchers:
      - alertname=~"LinescanCoverageLow|LinescanLinesUninspected|LinescanMessagesRejected"
    equal: [instance, camera]
  - source_matchers: ['alertname="LinescanLinesUninspected"']
    target_matchers: ['alertname="LinescanCoverageLow"']
    equal: [instance, camera]

receivers:
  - name: pager
    webhook_configs:
      - url: https://pager.example/linescan
  - name: tickets
    webhook_configs:
      - url: https://tickets.example/linescan
