# Moves a stream into compressed daily files every hour, lists them, and only then purges what they hold.
# ARCHIVE is a folder or s3://bucket/folder.
name: archive

streams:
  AUDIT: {subjects: ["audit.>"]}

triggers:
  - cron: "@hourly"

steps:
  # Ends at the last message that was there when it began. It fails if limits removed unread ones.
  - name: drain
    read:
      stream: {subject: "audit.>"}
    write:
      file:
        path: ${env.ARCHIVE ?? "out"}/day=${fromUnixMilli(item.properties.time).Date()}/${run.id}.jsonl.gz
        roll: {bytes: 128MiB, age: 5m}
    outcome: 'steps.drain.read == 0 ? "EMPTY" : "COMPLETED"'
    next: {EMPTY: end}

  - name: manifest
    read:
      list: steps.drain.result.files
    process:
      - require: not steps.drain.result.more_files # The list is whole.
      - map: {file: item, through: steps.drain.last_sequence}
    write:
      file: {path: '${env.ARCHIVE ?? "out"}/manifests/${run.id}.jsonl'}

  - name: purge
    tasklet:
      purge: {stream: AUDIT, through: "${steps.drain.last_sequence}"}

on_failure:
  - name: alert
    tasklet:
      publish: {subject: alerts.archive, data: "${run.error}"}
