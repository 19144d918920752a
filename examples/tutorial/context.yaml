# Two tasklets share a value through the job's context. No expression can see another step's own context.
steps:
  - name: first
    tasklet:
      set: {shared: 10}
  - name: second
    tasklet:
      exec: [echo, "shared is ${context.shared}"]
