# Exports the postal codes that nobody has confirmed for 90 days, and then deletes just those.
# EXPORTS is a folder or s3://bucket/folder, and all replicas must see the same one.
name: retention

# None identifies a run, so a start goes on with an unfinished one before it makes another.
params:
  keep: {type: duration, default: 90d, identifying: false}
  ceiling: {type: int, default: 100000, identifying: false, description: The most rows that one run may delete.}
  dry_run: {type: bool, default: false, identifying: false}

triggers:
  - cron: "0 3 * * 0"

steps:
  # Saved with the run, so a restart has the same cutoff.
  - name: cutoff
    tasklet:
      set: {cutoff: now() - params.keep}

  - name: count
    tasklet:
      sql:
        url: ${env.DATABASE_URL}
        query: select count(*) as due from postal_codes where confirmed_at < $1
        args: [context.cutoff]
    outcome: 'params.dry_run ? "DRY_RUN" : "COMPLETED"'
    next: {DRY_RUN: report}

  - name: export
    read:
      postgres:
        url: ${env.DATABASE_URL}
        query: select * from postal_codes where confirmed_at < $1
        args: [context.cutoff]
        key: [confirmed_at, zip_code]
    write:
      file: &export {path: '${env.EXPORTS ?? "out"}/${run.id}.jsonl.gz'}

  # The keys to delete come from the export itself, so a row that is not in it stays.
  - name: read_back
    read:
      file: *export
    process:
      - map: {run: run.id, zip_code: item.zip_code, confirmed_at: item.confirmed_at}
    write:
      postgres: {url: "${env.DATABASE_URL}", table: exported_codes}

  - name: compare
    tasklet:
      set: {exported: steps.read_back.written}
    outcome: >
      steps.read_back.written != steps.export.written ? "MISMATCH" : steps.export.written > params.ceiling ? "TOO_MANY" : "COMPLETED"
    next: {MISMATCH: fail, TOO_MANY: fail}

  # A row that was confirmed again since the export no longer matches.
  - name: delete
    if: not params.dry_run
    tasklet:
      sql:
        url: ${env.DATABASE_URL}
        query: |
          delete from postal_codes where (zip_code, confirmed_at) in (
            select zip_code, confirmed_at from exported_codes join postal_codes using (zip_code, confirmed_at)
            where run = $1 limit 5000)
        args: [run.id]
        repeat: true
        pause: 100ms

  - name: forget_keys
    tasklet:
      sql: {url: "${env.DATABASE_URL}", query: delete from exported_codes where run = $1, args: [run.id]}

  - name: expire_exports
    tasklet:
      cleanup: {dir: '${env.EXPORTS ?? "out"}', match: "*.jsonl.gz", older_than: 365d}

  - name: report
    tasklet:
      publish:
        subject: reports.retention
        data: {cutoff: "${context.cutoff}", due: "${steps.count.result.row.due}", deleted: "${steps.delete.result.affected ?? 0}"}
