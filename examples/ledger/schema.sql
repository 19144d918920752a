create table quake_ledger (
  id           text not null,
  happened_at  timestamptz not null,
  magnitude    numeric,
  significance integer not null check (significance >= 0),
  felt         integer,
  geometry     jsonb,
  subject      text not null,
  headers      jsonb,
  seq          bigint not null,
  loaded_at    timestamptz not null default now()
);

create table quakes (
  id         text primary key,
  place      text,
  magnitude  numeric,
  status     text not null,
  updated_at timestamptz not null
);
