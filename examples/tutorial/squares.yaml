# Keeps the multiples of 3 and squares them. A chunk is 50 items read, or with count=written 50 that passed.
params:
  count: {default: read, identifying: false}
steps:
  - name: square
    read:
      range: {from: 1, to: 1000}
    chunk: {size: 50, count: "${params.count}"}
    process:
      - filter: item % 3 == 0
      - map: item * item
    write:
      stdout:
