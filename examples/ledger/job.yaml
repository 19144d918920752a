# Follows a stream of seismic events into two tables, all day: a ledger of every message, and each event's
# present state. Rows and stream position commit in one transaction, so the ledger needs no unique key.
name: ledger

streams:
  QUAKES: {subjects: ["quakes.>"]}

triggers: [startup]

steps:
  - name: follow
    parallel:
      - - name: append
          read: &events
            stream: {subject: "quakes.>", follow: true}
          process:
            - map:
                id: item.id
                happened_at: fromUnixMilli(item.properties.time)
                magnitude: item.properties.mag
                significance: item.properties.sig
                felt: item.properties.felt
                geometry: item.geometry
                subject: meta.subject
                headers: meta.headers
                seq: meta.sequence
          write:
            postgres: {url: "${env.DATABASE_URL}", table: quake_ledger}
          skip: &few {limit: 100, per: 1h}

      - - name: current
          read: *events
          process:
            - map:
                id: item.id
                place: item.properties.place
                magnitude: item.properties.mag
                status: item.properties.status
                updated_at: fromUnixMilli(item.properties.updated)
          write:
            postgres:
              url: ${env.DATABASE_URL}
              table: quakes
              mode: upsert
              version: updated_at # A late message never replaces a newer row.
              delete_if: item.status == "deleted"
          skip: *few
