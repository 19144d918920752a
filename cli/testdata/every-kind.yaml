description: Uses every built-in kind. It is checked, and never run.
x-database: &database {url: "${env.DATABASE_URL}"}
params:
  day: {type: date, default: today}
  size: {type: int, default: 100, identifying: false}
streams:
  ORDERS: {subjects: ["orders.>"], max_age: 7d, max_bytes: 1GiB}
triggers:
  - startup
  - {cron: "*/5 * * * *", zone: UTC, catch_up: none}
  - {subject: files.arrived, params: {day: item.day}}
steps:
  - name: load
    partition: [eu, us]
    read:
      stream: {subject: "orders.${partition}.>"}
    process:
      - filter: item.status != "cancelled"
      - require: item.quantity > 0
      - map: {id: item.id, source: {sequence: meta.sequence}}
      - set: {version: 1}
    write:
      postgres: {<<: *database, table: orders, mode: upsert, key: id, delete_if: item.deleted}
    chunk: {size: "${params.size}", bytes: 1MiB, wait: 0}
    skip: {limit: 100, per: 1h, subject: orders.bad}
    retry: {for: 1h, attempts: 5}
    workers: 2
    rate: 0.5
    outcome: "steps.load.read == 0 ? 'EMPTY' : 'COMPLETED'"
    next: {EMPTY: {to: end, outcome: IDLE}, FAILED: tidy}
  - name: copies
    parallel:
      - - name: export
          read: {postgres: {<<: *database, query: "select * from orders where day = $1", args: [params.day], key: [id]}}
          write: {file: {path: "out/${item.region}.csv", roll: {age: 1h}}}
      - - name: import
          read: {file: {path: "in/${params.day}.csv", types: {quantity: number}, nulls: [NULL, ""]}}
          write: {stream: {subject: "orders.${item.region}", headers: {Source: "${meta.file}"}}}
  - {name: numbers, read: {range: {from: 1, to: 10}}, write: stdout}
  - {name: send, read: {list: [a, {b: 1}]}, write: {http: {url: "http://127.0.0.1:8080/${params.day}"}}}
  - {name: tidy, tasklet: {cleanup: {dir: out, older_than: 30d}}}
  - {name: merge, tasklet: {sql: {<<: *database, query: analyze}}}
  - {name: ready, tasklet: {await: {file: ready}}}
  - {name: approved, timeout: 1d, tasklet: {await: {subject: "approved.${run.id}"}}}
  - {name: archive, tasklet: {move: {from: "in/${params.day}.csv", to: done/}}}
  - {name: pack, tasklet: {exec: [gzip, -9, report.csv]}}
  - {name: call, tasklet: {http: {url: "${env.WEBHOOK}", body: {rows: "${steps.load.written}"}}}}
  - {name: ask, tasklet: {request: {subject: rates, timeout: 5s}}}
  - {name: keep, tasklet: {set: {rate: steps.ask.result.reply}}}
  - {name: trim, tasklet: {purge: {stream: ORDERS, through: "${steps.load.last_sequence}"}}}
  - {name: report, tasklet: {job: {name: report, params: {day: "${params.day}"}}}}
on_failure:
  - {name: alert, tasklet: {publish: {subject: alerts.orders, data: "${run.error}"}}}
