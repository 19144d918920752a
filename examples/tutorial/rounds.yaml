# A tasklet that is called until it has nothing left to do. Each call commits with its checkpoint, so after
# a kill the next run goes on with the next call.
steps:
  - name: fill
    tasklet:
      sql:
        url: ${env.DATABASE_URL}
        query: create table if not exists chores as select generate_series(1, 100) as id, 0 as times_done
  - name: work
    tasklet:
      sql:
        url: ${env.DATABASE_URL}
        query: update chores set times_done = times_done + 1 where id in (select id from chores where times_done = 0 order by id limit 10)
        repeat: true
