# Loads account events into PostgreSQL in six partitions, which the replicas share among them.
# The events of one account stay in order. It needs a NATS cluster of three servers, and schema.sql.
name: events

streams:
  EVENTS:
    subjects: ["events.*"] # events.ACCOUNT
    replicas: 3
    subject_transform: # The server stores it as events.PARTITION.ACCOUNT.
      src: "events.*"
      dest: "events.{{partition(6,1)}}.{{wildcard(1)}}"

triggers: [startup]

steps:
  - name: load
    partition: [0, 1, 2, 3, 4, 5]
    read:
      stream: {stream: EVENTS, subject: "events.${partition}.*", follow: true}
    process:
      - map:
          account: item.account
          number: item.number
          part: partition
          seq: meta.sequence
    write:
      postgres: {url: "${env.DATABASE_URL}", table: events}
