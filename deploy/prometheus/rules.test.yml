# promtool test rules rules.test.yml
#
# A sample comes every 15 s, so `0+600x19` is five minutes of a rising counter. Each check lists all
# that fires at that time, and one with no `exp_samples` says that nothing does. A counter that goes
# back to 0 is a restart of the daemon.
rule_files: [rules.yml]
evaluation_interval: 15s
tests:
  - name: a line that stops for an hour, with a restart of the daemon, raises nothing
    interval: 15s
    input_series:
      - &up {series: 'up{job="linescan"}', values: 1x300}
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0+9000x19 171000x79 0x159}
      - {series: 'linescan_camera_state{state="inspecting", reason=""}', values: 1x19 0x239}
      - {series: 'linescan_camera_state{state="idle", reason="at_rest"}', values: 0x19 1x79 0 1x158}
      - {series: 'linescan_camera_state{state="idle", reason="starting"}', values: 0x99 1 0x158}
      - {series: 'linescan_camera_state{state="blind", reason="silent"}', values: 0x259}
      - {series: 'linescan_messages_total', values: 0+15x99 0+15x159}
    promql_expr_test:
      - {eval_time: 4m, expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})'}
      - {eval_time: 6m, expr: *firing}
      - {eval_time: 7m, expr: *firing}
      - {eval_time: 26m, expr: *firing}
      - {eval_time: 60m, expr: *firing}

  - name: a camera that runs on between coils raises nothing
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0+9000x19 171000x99}
      - {series: 'linescan_lines_total{outcome="idle"}', values: 0x19 0+9000x99}
      - {series: 'linescan_camera_state{state="idle", reason="between_pieces"}', values: 0x19 1x99}
      - {series: 'linescan_messages_total', values: 0+15x119}
      - {series: 'plant_line_moving', values: 1x119}
      - {series: 'linescan_brightness_ratio{channel="grey"}', values: 0.5x19 0x99}
    promql_expr_test:
      - {eval_time: 8m, expr: *firing}
      - {eval_time: 25m, expr: *firing}

  - name: a stop just after a lost frame raises nothing
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0+9000x19 171000x39}
      - {series: 'linescan_lines_total{outcome="lost"}', values: 0x18 1024x40}
      - {series: 'linescan_camera_state{state="blind", reason="lost"}', values: 0x18 1 0x39}
      - {series: 'linescan_camera_state{state="idle", reason="at_rest"}', values: 0x19 1x39}
    promql_expr_test:
      - {eval_time: 6m, expr: *firing}
      - {eval_time: 7m, expr: *firing}
      - {eval_time: 8m, expr: *firing}

  - name: bad messages at a standstill do not page
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0x39}
      - {series: 'linescan_camera_state{state="idle", reason="at_rest"}', values: 1x39}
      - {series: 'linescan_messages_rejected_total{reason="header"}', values: 0+5x39}
    promql_expr_test:
      - {eval_time: 8m, expr: *firing}

  - name: bad messages between coils do not page
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0x39}
      - {series: 'linescan_lines_total{outcome="idle"}', values: 0+9000x39}
      - {series: 'linescan_messages_rejected_total{reason="header"}', values: 0+5x39}
    promql_expr_test:
      - {eval_time: 8m, expr: *firing}

  - name: the daemon dies, after one missed scrape that does not count
    interval: 15s
    input_series:
      - {series: 'up{job="linescan"}', values: 1x7 0 1x10 0x19 1x19}
    promql_expr_test:
      - {eval_time: 2m, expr: *firing}
      - {eval_time: 4m, expr: *firing}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanDown"}', value: 1}
      - {eval_time: 11m, expr: *firing}

  - name: no daemon is listed
    interval: 15s
    input_series:
      - {series: 'up{job="linescan"}', values: _x20 1x19}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing}
      - eval_time: 3m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanAbsent"}', value: 1}
      - {eval_time: 6m, expr: *firing}

  - name: one of two daemons leaves the list
    interval: 15s
    input_series:
      - *up
      - {series: 'up{job="linescan", instance="b"}', values: 1x19 stale _x19 1x19}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanAbsent"}', value: 1}
      - {eval_time: 11m, expr: *firing}

  - name: a loop stalls, after a start that does not count
    interval: 15s
    input_series:
      - *up
      - {series: linescan_ready, values: 0x1 1x17 0x19 1x19}
    promql_expr_test:
      - {eval_time: 15s, expr: *firing}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanNotReady"}', value: 1}
      - {eval_time: 11m, expr: *firing}

  - name: one restart is nothing, and three are a loop
    interval: 15s
    input_series:
      - *up
      - {series: 'process_start_time_seconds{job="linescan"}', values: 1x7 2x11 3x1 4x79}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanRestarting"}', value: 1}
      - {eval_time: 14m, expr: *firing}

  - name: most lines are dark, though never at a scrape, and the daemon restarts meanwhile
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{instance="mill", camera="top", outcome="inspected"}', values: 0+9000x19 171000x11 0x7 0+9000x39}
      - {series: 'linescan_lines_total{instance="mill", camera="top", outcome="dark"}', values: 0x19 9000+9000x11 9000+9000x7 72000x39}
      - {series: 'linescan_lines_total{instance="mill", camera="top", outcome="lost"}', values: 0x79}
      - {series: 'linescan_camera_state{instance="mill", camera="top", state="blind", reason="dark"}', values: 0x79}
      - {series: 'linescan_lines_total{instance="mill", camera="bottom", outcome="inspected"}', values: 0+9000x79}
      - {series: 'linescan_lines_total{instance="mill", camera="bottom", outcome="dark"}', values: 0x79}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanLinesUninspected"}', value: 1}
      - eval_time: 8m15s
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanLinesUninspected"}', value: 1}
      - {eval_time: 13m, expr: *firing}
    alert_rule_test:
      - eval_time: 9m
        alertname: LinescanLinesUninspected
        exp_alerts:
          - exp_labels: {severity: page, instance: mill, camera: top}
            exp_annotations:
              summary: "Camera top misses 100% of its lines: dark."
              runbook: docs/alerts.md#linescanlinesuninspected

  - name: short coils pass unseen, with idle lines between them
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="dark"}', values: 0x7 9000+9000x2 27000x4 36000+9000x2 54000x4 63000+9000x2 81000x29}
      - {series: 'linescan_lines_total{outcome="idle"}', values: 0+900000x59}
    promql_expr_test:
      - {eval_time: 1m, expr: *firing}
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanLinesUninspected"}', value: 1}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanLinesUninspected"}', value: 1}
      - {eval_time: 10m, expr: *firing}

  - name: the light goes out, which pages once, also when it is back
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{instance="mill", camera="top", outcome="inspected"}', values: 0+9000x19 171000x19 180000+9000x39}
      - {series: 'linescan_lines_total{instance="mill", camera="top", outcome="dark"}', values: 0x19 9000+9000x19 180000x39}
      - {series: 'linescan_camera_state{instance="mill", camera="top", state="inspecting", reason=""}', values: 1x19 0x19 1x39}
      - {series: 'linescan_camera_state{instance="mill", camera="top", state="blind", reason="dark"}', values: 0x19 1x19 0x39}
      - {series: 'linescan_camera_state{instance="mill", camera="top", state="blind", reason="lost"}', values: 0x79}
      - {series: 'linescan_camera_state{instance="mill", camera="bottom", state="inspecting", reason=""}', values: 1x79}
      - {series: 'linescan_camera_state{instance="mill", camera="bottom", state="blind", reason="dark"}', values: 0x79}
    promql_expr_test:
      - {eval_time: 5m45s, expr: *firing}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCameraBlind"}', value: 1}
      - eval_time: 9m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCameraBlind"}', value: 1}
      - {eval_time: 10m, expr: *firing}
      - {eval_time: 11m30s, expr: *firing}
      - {eval_time: 14m, expr: *firing}
    alert_rule_test:
      - eval_time: 7m
        alertname: LinescanCameraBlind
        exp_alerts:
          - exp_labels: {severity: page, instance: mill, camera: top}
            exp_annotations:
              summary: "Camera top is blind: dark."
              runbook: docs/alerts.md#linescancamerablind

  - name: the reason changes at every scrape
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_camera_state{instance="mill", camera="top", state="inspecting", reason=""}', values: 1x19 0x8 1x9}
      - {series: 'linescan_camera_state{instance="mill", camera="top", state="blind", reason="silent"}', values: 0x19 1 0 0 1 0 0 1 0 0 0x9}
      - {series: 'linescan_camera_state{instance="mill", camera="top", state="blind", reason="rejected"}', values: 0x19 0 1 0 0 1 0 0 1 0 0x9}
      - {series: 'linescan_camera_state{instance="mill", camera="top", state="blind", reason="no_frames"}', values: 0x19 0 0 1 0 0 1 0 0 1 0x9}
    promql_expr_test:
      - {eval_time: 5m45s, expr: *firing}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCameraBlind"}', value: 1}
      - eval_time: 6m15s
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCameraBlind"}', value: 1}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCameraBlind"}', value: 1}
      - {eval_time: 7m15s, expr: *firing}
    alert_rule_test:
      - eval_time: 6m30s
        alertname: LinescanCameraBlind
        exp_alerts:
          - exp_labels: {severity: page, instance: mill, camera: top}
            exp_annotations:
              summary: "Camera top is blind: silent."
              runbook: docs/alerts.md#linescancamerablind

  - name: a short blindness does not page
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_camera_state{state="inspecting", reason=""}', values: 1x19 0x2 1x19}
      - {series: 'linescan_camera_state{state="blind", reason="silent"}', values: 0x19 1x2 0x19}
    promql_expr_test:
      - {eval_time: 5m30s, expr: *firing}
      - {eval_time: 6m, expr: *firing}
      - {eval_time: 7m, expr: *firing}

  - name: the sender dies during a stop, and a restart of the daemon does not forget it
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_camera_state{state="idle", reason="at_rest"}', values: 1x19 0x59}
      - {series: 'linescan_camera_state{state="idle", reason="starting"}', values: 0x39 1 0x38}
      - {series: 'linescan_camera_state{state="blind", reason="silent"}', values: 0x19 1x19 0 1x38}
      - {series: 'linescan_messages_total', values: 0+15x19 285x19 0x39}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCameraBlind"}', value: 1}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCameraBlind"}', value: 1}
      - eval_time: 19m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCameraBlind"}', value: 1}

  - name: the plant says moving, and no line has come since the last piece
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{instance="mill", outcome="inspected"}', values: 0x59}
      - {series: 'linescan_camera_state{instance="mill", state="idle", reason="between_pieces"}', values: 1x59}
      - {series: 'plant_line_moving{instance="mill"}', values: 0x19 1x19 0x19}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCameraSilent"}', value: 1}
      - {eval_time: 11m, expr: *firing}

  - name: the plant says moving, and a dead encoder says that the lines stand
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{instance="mill", outcome="idle"}', values: 0+9000x59}
      - {series: 'linescan_camera_state{instance="mill", state="idle", reason="at_rest"}', values: 1x59}
      - {series: 'plant_line_moving{instance="mill"}', values: 0x19 1x19 0x19}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 7m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCameraSilent"}', value: 1}
      - {eval_time: 11m, expr: *firing}

  - name: events are given up on
    interval: 15s
    input_series:
      - *up
      - {series: linescan_events_never_stored_total, values: 7x7 0x11 5x59}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanEventsLost"}', value: 1}
      - {eval_time: 16m, expr: *firing}

  - name: retention drops pictures, and then undelivered events
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_retention_dropped_total{what="pictures"}', values: 0+9x79}
      - {series: 'linescan_retention_dropped_total{what="undelivered_events"}', values: 7x7 0x11 5x59}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanEventsLost"}', value: 1}
      - {eval_time: 16m, expr: *firing}

  - name: the broker goes away
    interval: 15s
    input_series:
      - *up
      - {series: linescan_mqtt_connected, values: 1x19 0x39 1x19}
      - {series: linescan_delivery_backlog_age_seconds, values: 0x27 0+15x31 0x19}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanBrokerAway"}', value: 1}
      - eval_time: 14m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanBrokerAway"}', value: 1}
          - {labels: '{alertname="LinescanDeliveryLate"}', value: 1}
      - {eval_time: 16m, expr: *firing}

  - name: a sender falls silent after the end of a piece, which may be a stop
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0+9000x19 171000x79 0+9000x19}
      - {series: 'linescan_messages_total', values: 0+15x19 285x79 300+15x19}
      - {series: 'linescan_camera_state{state="idle", reason="between_pieces"}', values: 0x19 1x79 0x19}
    promql_expr_test:
      - {eval_time: 18m, expr: *firing}
      - eval_time: 23m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanNoInput"}', value: 1}
      - {eval_time: 27m, expr: *firing}

  - name: three lines in a hundred are lost
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0+9700x19 0+9700x279}
      - {series: 'linescan_lines_total{outcome="lost"}', values: 0x19 0+300x99 29700x179}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing}
      - eval_time: 28m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanCoverageLow"}', value: 1}
      - {eval_time: 60m, expr: *firing}

  - name: some messages are bad
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0+9000x19 0+9000x99}
      - {series: 'linescan_messages_rejected_total{reason="header"}', values: 7x19 0+1x59 59x39}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing}
      - eval_time: 18m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanMessagesRejected"}', value: 1}
      - {eval_time: 27m, expr: *firing}

  - name: frames have no numbers
    interval: 15s
    input_series:
      - *up
      - {series: linescan_loss_visible, values: 1x19 0x59 1x19}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 17m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanLossInvisible"}', value: 1}
      - {eval_time: 21m, expr: *firing}

  - name: a camera nears its limit
    interval: 15s
    input_series:
      - *up
      - {series: linescan_busy_seconds_total, values: 900+7x7 0+7x11 91+14x39 644+7x19}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 14m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanNearCapacity"}', value: 1}
      - {eval_time: 17m, expr: *firing}

  - name: inspection falls behind, until the line stops
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0+9000x7 0+9000x51 459000x19}
      - {series: linescan_lag_seconds, values: 0.1x19 20x59}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanLagging"}', value: 1}
      - {eval_time: 17m, expr: *firing}

  - name: events are slow to go out
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_stage_seconds_bucket{stage="total", le="1"}', values: 50+10x7 0+10x11 110x59 120+10x39}
      - {series: 'linescan_stage_seconds_bucket{stage="total", le="5"}', values: 50+10x7 0+10x111}
      - {series: 'linescan_stage_seconds_bucket{stage="total", le="+Inf"}', values: 50+10x7 0+10x111}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 19m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanEventsSlow"}', value: 1}
      - {eval_time: 27m, expr: *firing}

  - name: a lamp fades
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0+9000x7 0+9000x99}
      - {series: 'linescan_brightness_ratio{channel="red"}', values: 0.5x19 0.2x59 0.5x19}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing}
      - eval_time: 18m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanLightFading"}', value: 1}
      - {eval_time: 21m, expr: *firing}

  - name: the exposure is too long
    interval: 15s
    input_series:
      - *up
      - {series: 'linescan_lines_total{outcome="inspected"}', values: 0+9000x7 0+9000x99}
      - {series: 'linescan_saturation_ratio{channel="red"}', values: 0x19 0.2x19 0x59}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 9m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanOverexposed"}', value: 1}
      - {eval_time: 21m, expr: *firing}

  - name: defects come in a storm
    interval: 15s
    input_series:
      - *up
      - {series: linescan_storms_total, values: 7x7 0x11 1x59}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanDefectStorm"}', value: 1}
      - {eval_time: 16m, expr: *firing}

  - name: the recorder falls behind
    interval: 15s
    input_series:
      - *up
      - {series: linescan_messages_unrecorded_total, values: 7x7 0x11 1x59}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanRecordingIncomplete"}', value: 1}
      - {eval_time: 16m, expr: *firing}

  - name: a commit fails
    interval: 15s
    input_series:
      - *up
      - {series: linescan_store_failures_total, values: 7x7 0x11 1x59}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanStoreFailed"}', value: 1}
      - {eval_time: 16m, expr: *firing}

  - name: the disk fills
    interval: 15s
    input_series:
      - *up
      - {series: linescan_disk_size_bytes, values: 100x79}
      - {series: linescan_disk_free_bytes, values: 50x19 5x39 50x19}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanDiskLow"}', value: 1}
      - {eval_time: 16m, expr: *firing}

  - name: a damaged store is set aside, and later moved away
    interval: 15s
    input_series:
      - *up
      - {series: linescan_damaged_stores, values: 0x19 1x19 0x19}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanStoreDamaged"}', value: 1}
      - {eval_time: 11m, expr: *firing}

  - name: a reload is refused
    interval: 15s
    input_series:
      - *up
      - {series: linescan_reload_ok, values: 1x19 0x19 1x19}
    promql_expr_test:
      - {eval_time: 4m, expr: *firing}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="LinescanReloadRefused"}', value: 1}
      - {eval_time: 11m, expr: *firing}
