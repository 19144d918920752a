# Loads a partner's daily CSV of wildlife strikes: into staging first, and into the live table only once it
# has been checked. A day and a file make one run, so a repeated trigger does nothing.
name: strikes

params:
  day: {type: date, default: today}
  file: {default: strikes.csv, description: The name of the file in inbox/.}
  damage: {default: "None,Minor,Medium,Substantial", identifying: false, description: The codes to accept.}

streams:
  REJECTS: {subjects: [strikes.rejected]}
  STRIKE_NEWS: {subjects: ["strikes.news.*"], max_age: 30d}

triggers:
  - {cron: "0 2 * * *", zone: America/New_York}
  - subject: strikes.arrived
    params: {day: item.day, file: item.file}

steps:
  - name: arrive
    timeout: 4h # Then on_failure says that the file never came.
    tasklet:
      await: {file: "inbox/${params.file}"}

  - name: clear
    tasklet:
      sql:
        url: ${env.DATABASE_URL}
        query: delete from strikes_staging where day = $1 and file = $2
        args: [params.day, params.file]

  - name: load
    read:
      file:
        path: inbox/${params.file}
        columns: [Airport Name, Origin State, Flight Date, Effect Amount of damage, Cost Total $, Speed IAS in knots]
        types: {Flight Date: date, Cost Total $: number, Speed IAS in knots: int}
        nulls: [N/A]
    process:
      - require: item.effect_amount_of_damage in split(params.damage, ",")
      - map:
          day: params.day
          file: params.file
          line: meta.line
          airport: item.airport_name
          state: item.origin_state
          flight_date: item.flight_date
          damage: item.effect_amount_of_damage
          cost: item["Cost Total $"]
          speed: item.speed_ias_in_knots
    write:
      postgres: {url: "${env.DATABASE_URL}", table: strikes_staging}
    skip: {limit: 50, subject: strikes.rejected}
    outcome: 'steps.load.written == 0 ? "EMPTY" : "COMPLETED"'
    next: {EMPTY: fail} # A restart then reads the file anew.

  - name: check
    tasklet:
      sql:
        url: ${env.DATABASE_URL}
        query: select count(*) as rows, sum(cost) as cost from strikes_staging where day = $1 and file = $2
        args: [params.day, params.file]
    outcome: 'steps.check.result.row.rows == steps.load.written ? "COMPLETED" : "MISMATCH"'
    next: {MISMATCH: fail}

  # Each file is the partner's whole list, so it replaces the live rows, in one transaction.
  - name: merge
    tasklet:
      sql:
        url: ${env.DATABASE_URL}
        query: |
          with old as (delete from strikes),
               new as (delete from strikes_staging where day = $1 and file = $2 returning *)
          insert into strikes select * from new
        args: [params.day, params.file]

  - name: file_away
    tasklet:
      move: {from: "inbox/${params.file}", to: "done/${params.day}/"}

  - name: announce
    tasklet:
      publish:
        subject: strikes.news.loaded
        headers: {Nats-Msg-Id: "${run.id}"}
        data: {day: "${params.day}", rows: "${steps.load.written}", rejects: "${steps.load.skipped}", cost: "${steps.check.result.row.cost}"}

on_failure:
  - name: alert
    tasklet:
      publish:
        subject: strikes.news.failed
        data: {day: "${params.day}", error: "${run.error}"}
