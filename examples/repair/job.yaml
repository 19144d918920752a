# Mends the rows that the job in ../partner-file rejected, and sends them on by state at a gentle rate.
# It reads a range, so it moves no consumer. A range makes one run: starting it twice sends it once.
name: repair

params:
  from: {default: "1", description: The first sequence or time.}
  until: {description: "The last sequence, or the time before which to end."}
  rate: {type: number, default: 500, identifying: false}

streams:
  CLEAN: {subjects: ["strikes.clean.>"]}

steps:
  - name: mend
    read:
      stream: {subject: strikes.rejected, format: text, from: "${params.from}", until: "${params.until}"}
    rate: ${params.rate}
    process:
      - filter: meta.headers["Batchd-Error"] contains "damage"
      - map: let file = fromJSON(meta.headers["Batchd-Layout"]); fromCSV(item, file.names, file.separator)
      - map:
          airport: item.airport_name
          state: item.origin_state
          damage: 'get({B: "Medium", C: "Minor"}, item.effect_amount_of_damage)'
          cost: number(item["Cost Total $"])
          version: meta.sequence # For a writer downstream, whose `version` then keeps the newer row.
      - require: item.damage != null
    write:
      stream:
        subject: strikes.clean.${replace(lower(item.state), " ", "_")}
        headers: {Source: '${meta.headers["Batchd-Origin"]}'}
    skip: {limit: 100}
