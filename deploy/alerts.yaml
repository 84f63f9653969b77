groups:
  - name: windlass
    rules:
      - alert: WindlassApplyFailed
        # The second half is for a run that had already failed when it was first scraped.
        expr: >-
          increase(armada_apply_failure_total[15m]) > 0
          or (armada_apply_failure_total > 0 unless armada_apply_failure_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: An apply of {{ $labels.manifest }} failed.
      - alert: WindlassChartsFailed
        expr: windlass_charts{state=~"failed|unknown"} > 0
        labels: {severity: critical}
        annotations:
          summary: The latest apply of {{ $labels.manifest }} left {{ $value }} charts {{ $labels.state }}.
      - alert: WindlassApplyIsSlow
        expr: armada_apply_attempt_inprogress > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: An apply of {{ $labels.manifest }} has run for an hour.
      - alert: WindlassChartNearTimeout
        expr: armada_chart_deploy_timeout_usage_ratio_sum / armada_chart_deploy_timeout_usage_ratio_count > 0.8
        labels: {severity: info}
        annotations:
          summary: Chart {{ $labels.chart }} uses {{ $value | humanizePercentage }} of its timeout on average.
      - alert: WindlassTillerCallsBreak
        expr: sum without (rpc, result) (increase(windlass_tiller_calls_total{result=~"broken|timed_out"}[10m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Calls to Tiller are cut off or time out.
      - alert: WindlassLockContention
        expr: sum without (route) (increase(windlass_http_requests_total{code="409"}[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: Requests give up waiting for the lock.
