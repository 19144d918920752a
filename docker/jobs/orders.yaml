# Loads each order into PostgreSQL as it arrives.
streams:
  ORDERS: {subjects: ["orders.>"]}
triggers: [startup]
steps:
  - name: load
    read:
      stream: {subject: "orders.>", follow: true}
    process:
      - filter: item.status != "cancelled"
      - map:
          id: item.id
          customer_id: item.customer.id
          total: item.price * item.quantity
    write:
      postgres: {url: "${env.DATABASE_URL}", table: orders}
    skip: {limit: 100, per: 1h}
