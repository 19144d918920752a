# Example alert rules for batchd. The thresholds are a start: fit them to your jobs.
# Test them with: promtool test rules docker/alerts_test.yml
groups:
  - name: batchd
    rules:
      - alert: BatchdDown
        expr: up{job="batchd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "batchd at {{ $labels.instance }} does not answer."

      # One of a pair may stand by, so this asks whether any is ready.
      - alert: BatchdNotReady
        expr: max by (job) (batchd_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No batchd is ready: see /readyz and the log."

      - alert: BatchdStateUnreadable
        expr: batchd_state_readable == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "batchd at {{ $labels.instance }} cannot read its state store."

      - alert: BatchdJobFailed
        expr: batchd_job_status{status="FAILED"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The newest run of {{ $labels.job_name }} failed: see batchd status {{ $labels.job_name }}."

      - alert: BatchdJobProblem
        expr: batchd_job_problem == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The file or a trigger of {{ $labels.job_name }} has a fault: see batchd jobs."

      # Messages may rightly wait for the next run of a job whose last one completed.
      - alert: BatchdFallingBehind
        expr: >
          batchd_oldest_unprocessed_age_seconds > 600
          unless on (job, instance, job_name) batchd_job_status{status="COMPLETED"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A message has waited over 10 minutes for step {{ $labels.step }} of {{ $labels.job_name }}."

      - alert: BatchdOutage
        expr: batchd_retrying == 1
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "Step {{ $labels.step }} of {{ $labels.job_name }} is waiting for an outage to pass."

      # The second half catches the first items after a start, which have no earlier sample to rise from.
      - alert: BatchdItemsSkipped
        expr: >
          increase(batchd_items_total{outcome="skipped"}[15m]) > 0
          or (batchd_items_total{outcome="skipped"} > 0 unless batchd_items_total offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "Step {{ $labels.step }} set items aside: see batchd skipped {{ $labels.job_name }}."

      # For jobs that complete daily. Narrow it by job_name if some run less often.
      - alert: BatchdNoRecentSuccess
        expr: time() - (batchd_last_success_timestamp_seconds > 0) > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_name }} has not completed for 26 hours."
