-- No unique key: batchd needs none to write each event once.
create table events (
    arrival bigint generated always as identity,
    account text not null,
    number  bigint not null,
    part    integer not null,
    seq     bigint not null
);
