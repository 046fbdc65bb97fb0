# promtool test rules deploy/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a long wait, a passing stall and one degraded cycle are quiet
    interval: 1m
    input_series:
      - { series: 'holdfast_as_of_timestamp_seconds', values: 0+60x30 }
      - { series: 'holdfast_job_health{source="a",health="waiting"}', values: 1+0x30 }
      - { series: 'holdfast_job_health{source="b",health="stalled"}', values: 0+0x26 1+0x3 }
      - { series: 'holdfast_job_needs_attention{source="m"}', values: 1+0x30 }
      - { series: 'holdfast_monitor_degraded_cycles{source="m"}', values: 1+0x30 }
      - { series: 'holdfast_watchdog_enabled', values: 0+0x30 }
      - { series: 'holdfast_watchdog_last_run_timestamp_seconds', values: 0+0x30 }
      - { series: 'holdfast_outbox_messages{status="pending"}', values: 5+0x30 }
      - { series: 'holdfast_disk_free_bytes', values: 9000000000+0x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  - name: a stall raises one alert
    interval: 1m
    input_series:
      - { series: 'holdfast_as_of_timestamp_seconds', values: 0+60x30 }
      - { series: 'holdfast_job_health{source="a",health="stalled"}', values: 1+0x30 }
      - { series: 'holdfast_job_needs_attention{source="a"}', values: 1+0x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="HoldfastJobStuck"}', value: 1 }
  - name: each other trouble raises its own
    interval: 1m
    input_series:
      - { series: 'holdfast_as_of_timestamp_seconds', values: 0+60x30 }
      - { series: 'holdfast_job_needs_attention{source="a"}', values: 1+0x30 }
      - { series: 'holdfast_job_recoveries{source="a"}', values: 3+0x30 }
      - { series: 'holdfast_monitor_degraded_cycles{source="m"}', values: 3+0x30 }
      - { series: 'holdfast_monitor_silent{source="m"}', values: 1+0x30 }
      - { series: 'holdfast_outbox_messages{status="failed"}', values: 1+0x30 }
      - { series: 'holdfast_disk_paused_workers', values: 1+0x30 }
      - { series: 'holdfast_disk_free_bytes', values: 1000+0x30 }
      - { series: 'holdfast_watchdog_enabled', values: 1+0x30 }
      - { series: 'holdfast_watchdog_last_run_timestamp_seconds', values: 0+0x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="HoldfastJobNeedsAttention"}', value: 1 }
          - { labels: '{alertname="HoldfastRecoveriesRepeat"}', value: 1 }
          - { labels: '{alertname="HoldfastMonitorDegraded"}', value: 1 }
          - { labels: '{alertname="HoldfastSourceNotRun"}', value: 1 }
          - { labels: '{alertname="HoldfastMessagesStuck"}', value: 1 }
          - { labels: '{alertname="HoldfastDiskFull"}', value: 1 }
          - { labels: '{alertname="HoldfastDiskLow"}', value: 1 }
          - { labels: '{alertname="HoldfastWatchdogNotRunning"}', value: 1 }
  - name: old metrics are not healthy
    interval: 1m
    input_series:
      - { series: 'holdfast_as_of_timestamp_seconds', values: 0+0x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="HoldfastMetricsStale"}', value: 1 }
  - name: missing metrics are not healthy
    interval: 1m
    input_series:
      - { series: 'up', values: 1+0x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="HoldfastMetricsStale"}', value: 1 }
