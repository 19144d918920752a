create table strikes (
  day         date not null,
  file        text not null,
  line        integer not null,
  airport     text not null,
  state       text,
  flight_date date not null,
  damage      text not null,
  cost        numeric not null check (cost >= 0),
  speed       integer
);

create table strikes_staging (like strikes including all);
