# A tasklet makes 100 items, and a chunk step adds text to each, 10 at a time.
steps:
  - name: make
    tasklet:
      set:
        items: map(1..100, "item " + string(#))
  - name: append
    read:
      list: context.items
    chunk: {size: 10}
    process:
      - map: item + " processed"
    write:
      stdout: {format: text}
