# Uses the tasklet that main.go adds, beside built-in kinds.
params:
  who: {default: world, identifying: false}
steps:
  - name: greet
    tasklet:
      greet: {who: "${params.who}"}
  - name: show
    read:
      list: "[steps.greet.result.said]"
    write:
      stdout: {format: text}
