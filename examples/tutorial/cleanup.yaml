# Deletes the files in logs/ that are older than 7 days. With `batchd serve` running, any message starts it:
#   nats request batchd.start.cleanup '{"wait": true}'
steps:
  - name: tidy
    tasklet:
      cleanup: {dir: logs, older_than: 7d}
  - name: report
    tasklet:
      publish: {subject: reports.cleanup, data: "deleted ${steps.tidy.result.deleted} files"}
