rule_files: [alerts.yml]
tests:
  - name: a service that stops answering
    interval: 1m
    input_series:
      - {series: 'up{job="batchd", instance="a"}', values: 1x4 0x10}
    alert_rule_test:
      - {alertname: BatchdDown, eval_time: 6m}
      - alertname: BatchdDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: batchd, instance: a, severity: critical}
            exp_annotations: {summary: "batchd at a does not answer."}

  - name: a standby alone raises nothing
    interval: 1m
    input_series:
      - {series: 'batchd_ready{job="batchd", instance="a"}', values: 1x9 0x10}
      - {series: 'batchd_ready{job="batchd", instance="standby"}', values: 0x20}
    alert_rule_test:
      - {alertname: BatchdNotReady, eval_time: 9m}
      - alertname: BatchdNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: batchd, severity: critical}
            exp_annotations: {summary: "No batchd is ready: see /readyz and the log."}

  - name: a state store that stays unreadable
    interval: 1m
    input_series:
      - {series: 'batchd_state_readable{instance="a"}', values: 1 0x10}
    alert_rule_test:
      - {alertname: BatchdStateUnreadable, eval_time: 4m}
      - alertname: BatchdStateUnreadable
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "batchd at a cannot read its state store."}

  - name: a run that fails
    interval: 1m
    input_series:
      - {series: 'batchd_job_status{job_name="orders", status="FAILED"}', values: 0x4 1x5}
      - {series: 'batchd_job_status{job_name="orders", status="RUNNING"}', values: 1x4 0x5}
    alert_rule_test:
      - {alertname: BatchdJobFailed, eval_time: 4m}
      - alertname: BatchdJobFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job_name: orders, status: FAILED, severity: critical}
            exp_annotations: {summary: "The newest run of orders failed: see batchd status orders."}

  - name: a broken edit that is not mended
    interval: 1m
    input_series:
      - {series: 'batchd_job_problem{job_name="orders"}', values: 1 1 0 1x10}
    alert_rule_test:
      - {alertname: BatchdJobProblem, eval_time: 6m}
      - alertname: BatchdJobProblem
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job_name: orders, severity: warning}
            exp_annotations: {summary: "The file or a trigger of orders has a fault: see batchd jobs."}

  - name: a message that goes on waiting
    interval: 1m
    input_series:
      - {series: 'batchd_oldest_unprocessed_age_seconds{job_name="orders", step="load"}', values: 0+60x20}
      - {series: 'batchd_oldest_unprocessed_age_seconds{job_name="nightly", step="load"}', values: 0+60x20}
      - {series: 'batchd_job_status{job_name="nightly", status="COMPLETED"}', values: 1x20}
    alert_rule_test:
      - {alertname: BatchdFallingBehind, eval_time: 12m}
      - alertname: BatchdFallingBehind
        eval_time: 17m
        exp_alerts:
          - exp_labels: {job_name: orders, step: load, severity: critical}
            exp_annotations: {summary: "A message has waited over 10 minutes for step load of orders."}

  - name: an outage that lasts
    interval: 1m
    input_series:
      - {series: 'batchd_retrying{job_name="orders", step="load"}', values: 1 1 0 1x10}
    alert_rule_test:
      - {alertname: BatchdOutage, eval_time: 4m}
      - alertname: BatchdOutage
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job_name: orders, step: load, severity: warning}
            exp_annotations: {summary: "Step load of orders is waiting for an outage to pass."}

  - name: one more skipped item
    interval: 1m
    input_series:
      - {series: 'batchd_items_total{job_name="orders", step="load", outcome="skipped"}', values: 3x30 4x5}
    alert_rule_test:
      - {alertname: BatchdItemsSkipped, eval_time: 29m}
      - alertname: BatchdItemsSkipped
        eval_time: 33m
        exp_alerts:
          - exp_labels: {job_name: orders, step: load, outcome: skipped, severity: warning}
            exp_annotations: {summary: "Step load set items aside: see batchd skipped orders."}

  - name: items skipped before the first scrape
    interval: 1m
    input_series:
      - {series: 'batchd_items_total{job_name="orders", step="load", outcome="skipped"}', values: _x5 3x5}
    alert_rule_test:
      - {alertname: BatchdItemsSkipped, eval_time: 3m}
      - alertname: BatchdItemsSkipped
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job_name: orders, step: load, outcome: skipped, severity: warning}
            exp_annotations: {summary: "Step load set items aside: see batchd skipped orders."}

  - name: a daily job that misses a day
    interval: 1m
    input_series:
      - {series: 'batchd_last_success_timestamp_seconds{job_name="orders"}', values: 60x1700}
      - {series: 'batchd_last_success_timestamp_seconds{job_name="follower"}', values: 0x1700}
    alert_rule_test:
      - {alertname: BatchdNoRecentSuccess, eval_time: 25h}
      - alertname: BatchdNoRecentSuccess
        eval_time: 27h
        exp_alerts:
          - exp_labels: {job_name: orders, severity: warning}
            exp_annotations: {summary: "orders has not completed for 26 hours."}
