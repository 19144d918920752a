# Publishes sample orders to a stream, then reads them back in chunks into out/totals.jsonl.
# Each run publishes the orders once more, and reads only those that no earlier run has read.
# The output remembers how far it has got, so to start over delete out/ as well as the data folder.
name: orders

streams:
  ORDERS: {subjects: ["orders.>"]}

steps:
  - name: publish
    read:
      file: {path: orders.jsonl}
    write:
      stream: {subject: "orders.${item.status}"}

  - name: total
    read:
      stream: {subject: "orders.>"}
    chunk: {size: 10}
    process:
      - filter: item.status != "cancelled"
      - map:
          id: item.id
          customer_id: item.customer.id
          total: item.price * item.quantity
          seq: meta.sequence
    write:
      file: {path: out/totals.jsonl}
