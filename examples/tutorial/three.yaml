# The smallest chunk step: three items in, three items out.
steps:
  - name: count
    read:
      range: {from: 1, to: 3}
    write:
      stdout:
