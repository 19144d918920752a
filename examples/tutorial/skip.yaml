# The third of the 20 lines is not JSON. Name an id in `refuse` or `garble` for a fault in the processor or
# in the writer as well: all three kinds count towards one limit.
params:
  refuse: {type: int, default: 0, identifying: false}
  garble: {type: int, default: 0, identifying: false}
  limit: {type: int, default: 2, identifying: false}
steps:
  - name: copy
    read:
      file: {path: twenty.jsonl}
    chunk: {size: 5}
    process:
      - require: item.id != params.refuse
      - map: 'item.id == params.garble ? "two\nlines" : "item " + string(item.id)' # A line of text has no line break.
    write:
      file: {path: out/items.txt, if_exists: replace}
    skip: {limit: "${params.limit}"}
