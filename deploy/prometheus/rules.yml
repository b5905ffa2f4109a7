# Each alert has an entry in docs/alerts.md, and a case in rules.test.yml.
# The rules expect the job to be named `linescan`, and a scrape at least every 15 s.
groups:
  - name: linescan
    rules:
      - record: camera:linescan_lines:rate1m
        expr: sum without (outcome) (rate(linescan_lines_total[1m]))
      - record: camera:linescan_lines_inspected:rate1m
        expr: sum without (outcome) (rate(linescan_lines_total{outcome="inspected"}[1m]))
      - record: camera_outcome:linescan_lines_missed:increase2m
        expr: increase(linescan_lines_total{outcome!~"inspected|idle"}[2m])
      # 1 or 0, with no `reason`, so that a change of reason does not start a `for` again.
      - record: camera:linescan_blind:max
        expr: max without (state, reason) (linescan_camera_state{state="blind"})

      # Pages: surface passes uninspected, or its events do not arrive.

      - alert: LinescanDown
        expr: up{job="linescan"} == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/alerts.md#linescandown

      - alert: LinescanAbsent
        expr: >-
          (max_over_time(up{job="linescan"}[1h]) unless up{job="linescan"})
          or absent_over_time(up{job="linescan"}[1h])
        for: 2m
        labels: {severity: page}
        annotations:
          summary: 'Prometheus does not look for {{ or $labels.instance "any daemon" }}.'
          runbook: docs/alerts.md#linescanabsent

      - alert: LinescanNotReady
        expr: linescan_ready == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} cannot do its job; its /readyz says why."
          runbook: docs/alerts.md#linescannotready

      - alert: LinescanRestarting
        expr: changes(process_start_time_seconds{job="linescan"}[10m]) >= 3
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."
          runbook: docs/alerts.md#linescanrestarting

      - alert: LinescanCameraBlind
        expr: camera:linescan_blind:max == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: >-
            Camera {{ $labels.camera }} is blind:
            {{ range printf "linescan_camera_state{instance=%q, camera=%q} == 1"
            $labels.instance $labels.camera | query }}{{ .Labels.reason }}{{ end }}.
          runbook: docs/alerts.md#linescancamerablind

      # A scrape sees the state at one moment, and the counters also hold what came in between.
      # Lines that LinescanCameraBlind has paged for stay in the window after it clears.
      - alert: LinescanLinesUninspected
        expr: >-
          (sum without (outcome) (camera_outcome:linescan_lines_missed:increase2m) > 1000)
          / sum without (outcome) (increase(linescan_lines_total{outcome!="idle"}[2m]))
          > 0.1
          unless ignoring (alertname, alertstate, severity)
          max_over_time(ALERTS{alertname="LinescanCameraBlind", alertstate="firing"}[3m])
        for: 1m
        labels: {severity: page}
        annotations:
          summary: >-
            Camera {{ $labels.camera }} misses {{ $value | humanizePercentage }} of its lines:
            {{ range printf "topk(1, camera_outcome:linescan_lines_missed:increase2m{instance=%q, camera=%q})"
            $labels.instance $labels.camera | query }}{{ .Labels.outcome }}{{ end }}.
          runbook: docs/alerts.md#linescanlinesuninspected

      # The daemon believes its sender. Only the plant can contradict it.
      - alert: LinescanCameraSilent
        expr: >-
          max without (state, reason) (
            linescan_camera_state{state="idle", reason="at_rest"} == 1
            or (
              linescan_camera_state{state="idle"} == 1
              and ignoring (state, reason) camera:linescan_lines:rate1m == 0
            )
          )
          and on (instance) plant_line_moving == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Camera {{ $labels.camera }} is idle, and the plant says that the line moves."
          runbook: docs/alerts.md#linescancamerasilent

      - alert: LinescanEventsLost
        expr: >-
          increase(linescan_events_never_stored_total[10m]) > 0
          or increase(linescan_retention_dropped_total{what="undelivered_events"}[10m]) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has lost events."
          runbook: docs/alerts.md#linescaneventslost

      - alert: LinescanDeliveryLate
        expr: linescan_delivery_backlog_age_seconds > 300
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "An event has waited {{ $value | humanizeDuration }} for the broker."
          runbook: docs/alerts.md#linescandeliverylate

      # Tickets: put these right in working hours.

      - alert: LinescanNoInput
        expr: >-
          max without (state, reason) (linescan_camera_state{state="idle"}) == 1
          and rate(linescan_messages_total[1m]) == 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Camera {{ $labels.camera }} is idle, and its sender has ceased to speak."
          runbook: docs/alerts.md#linescannoinput

      - alert: LinescanCoverageLow
        expr: >-
          (sum without (outcome) (increase(linescan_lines_total{outcome!~"inspected|idle"}[30m])) > 1000)
          / sum without (outcome) (increase(linescan_lines_total{outcome!="idle"}[30m]))
          > 0.01
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Camera {{ $labels.camera }} missed {{ $value | humanizePercentage }} of half an hour."
          runbook: docs/alerts.md#linescancoveragelow

      - alert: LinescanMessagesRejected
        expr: rate(linescan_messages_rejected_total[5m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Camera {{ $labels.camera }} keeps sending bad messages: {{ $labels.reason }}."
          runbook: docs/alerts.md#linescanmessagesrejected

      - alert: LinescanLossInvisible
        expr: linescan_loss_visible == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Camera {{ $labels.camera }} could lose frames unnoticed."
          runbook: docs/alerts.md#linescanlossinvisible

      - alert: LinescanNearCapacity
        expr: rate(linescan_busy_seconds_total[2m]) > 0.85
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Camera {{ $labels.camera }} is busy {{ $value | humanizePercentage }} of the time."
          runbook: docs/alerts.md#linescannearcapacity

      - alert: LinescanLagging
        expr: linescan_lag_seconds > 5 and camera:linescan_lines:rate1m > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Camera {{ $labels.camera }} is inspected {{ $value | humanizeDuration }} late."
          runbook: docs/alerts.md#linescanlagging

      - alert: LinescanEventsSlow
        expr: histogram_quantile(0.9, rate(linescan_stage_seconds_bucket{stage="total"}[5m])) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "On {{ $labels.instance }}, one event in ten takes over a second to go out."
          runbook: docs/alerts.md#linescaneventsslow

      - alert: LinescanLightFading
        expr: >-
          max_over_time(linescan_brightness_ratio[10m])
          < 0.5 * quantile_over_time(0.9, linescan_brightness_ratio[1d])
          and ignoring (channel) camera:linescan_lines_inspected:rate1m > 0
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: "Camera {{ $labels.camera }} has under half its usual {{ $labels.channel }} light."
          runbook: docs/alerts.md#linescanlightfading

      - alert: LinescanOverexposed
        expr: >-
          avg_over_time(linescan_saturation_ratio[10m]) > 0.05
          and ignoring (channel) camera:linescan_lines_inspected:rate1m > 0
        for: 1m
        labels: {severity: ticket}
        annotations:
          summary: "Camera {{ $labels.camera }} saturates in {{ $labels.channel }}."
          runbook: docs/alerts.md#linescanoverexposed

      - alert: LinescanDefectStorm
        expr: increase(linescan_storms_total[10m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "Camera {{ $labels.camera }} found defects too thick to tell one by one."
          runbook: docs/alerts.md#linescandefectstorm

      - alert: LinescanRecordingIncomplete
        expr: increase(linescan_messages_unrecorded_total[10m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "The recording of camera {{ $labels.camera }} has holes."
          runbook: docs/alerts.md#linescanrecordingincomplete

      - alert: LinescanDiskLow
        expr: linescan_disk_free_bytes / linescan_disk_size_bytes < 0.1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanizePercentage }} of its disk left."
          runbook: docs/alerts.md#linescandisklow

      - alert: LinescanStoreFailed
        expr: increase(linescan_store_failures_total[10m]) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} failed to write to its store."
          runbook: docs/alerts.md#linescanstorefailed

      - alert: LinescanStoreDamaged
        expr: linescan_damaged_stores > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} has set a damaged store aside."
          runbook: docs/alerts.md#linescanstoredamaged

      - alert: LinescanBrokerAway
        expr: linescan_mqtt_connected == 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its MQTT broker."
          runbook: docs/alerts.md#linescanbrokeraway

      - alert: LinescanReloadRefused
        expr: linescan_reload_ok == 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} refused its new settings, and runs the old ones."
          runbook: docs/alerts.md#linescanreloadrefused
