# Example rules for Prometheus. docs/guides/operations.md says what to do about each.
groups:
  - name: landfall
    rules:
      - alert: LandfallDown
        expr: up{job="landfall"} == 0 or absent(up{job="landfall"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "landfall does not answer {{ $labels.instance }}"

      - alert: LandfallRestarting
        expr: changes(landfall_start_time_seconds[15m]) > 2
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} keeps restarting at {{ $labels.instance }}"

      - alert: LandfallBlocked
        expr: max by (pipeline, component) (landfall_blocked) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.component }} of {{ $labels.pipeline }} is blocked"

      # Every process reports the whole pipeline's lag, hence `max` and never `sum`.
      # Keep these times above the longest `commit_interval` or `rotate.age`.
      - alert: LandfallNotCommitting
        expr: >-
          max by (pipeline, sink) (landfall_sink_lag_offsets) > 0
          and time() - max by (pipeline, sink) (landfall_sink_last_commit_timestamp_seconds) > 1800
        for: 30m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.sink }} of {{ $labels.pipeline }} has records waiting, and commits none"

      # The low points, since lag rises between commits.
      - alert: LandfallFallingBehind
        expr: >-
          max by (pipeline, sink) (min_over_time(landfall_sink_lag_offsets[30m]))
          > 100000 + max by (pipeline, sink) (min_over_time(landfall_sink_lag_offsets[30m] offset 30m))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.sink }} of {{ $labels.pipeline }} is falling behind"

      - alert: LandfallRejecting
        expr: >-
          sum by (pipeline, component) (rate(landfall_rows_rejected_total[10m]))
          > 0.01 * sum by (pipeline, component) (rate(landfall_rows_in_total[10m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.component }} of {{ $labels.pipeline }} rejects over 1% of its rows"

      - alert: LandfallRebalancing
        expr: avg_over_time(landfall_rebalancing[10m]) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} does not settle at {{ $labels.instance }}"

      - alert: LandfallPaused
        expr: landfall_paused == 1
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.pipeline }} is still paused at {{ $labels.instance }}"
