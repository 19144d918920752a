create table postal_codes (
  zip_code     text primary key,
  latitude     numeric,
  longitude    numeric,
  city         text,
  state        text,
  county       text,
  confirmed_at timestamptz not null default now()
);
create index on postal_codes (confirmed_at, zip_code);

create table exported_codes (
  run          text,
  zip_code     text,
  confirmed_at timestamptz not null,
  primary key (run, zip_code)
);
