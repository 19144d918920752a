create table orders (id bigint not null, customer_id text not null, total numeric not null);
