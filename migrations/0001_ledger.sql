-- For speed, documents are JSON in text columns, and the hot tables have no foreign keys.
-- Every per-task table carries the task's id, so that it can be sharded by it.

-- One row.
create table ledger (
    only_row boolean primary key default true check (only_row),
    -- Rises with each write that spans tasks.
    epoch bigint not null default 0,
    -- Rises with each change to roles, tokens or scopes, which replicas cache.
    team_revision bigint not null default 0,
    -- The feed position up to which the search index is current.
    indexed_to bigint not null default 0
);
insert into ledger default values;

create function still_holds(assumption boolean) returns boolean language plpgsql as $$
begin
    if assumption is not true then
        raise serialization_failure using message = 'what this write read has changed';
    end if;
    return true;
end $$;

-- Keeps writes that span tasks out until the transaction ends, and fails if there has been one since `expected` was read.
-- A function, because each of its statements sees what was committed while the one before it waited.
create function enter_epoch(expected bigint) returns boolean language plpgsql as $$
begin
    perform set_config('lock_timeout', '3s', true), pg_advisory_xact_lock_shared(7420, 1);
    return still_holds(current_setting('transaction_isolation') = 'read committed' and (select epoch from ledger) = expected);
end $$;

create table role (
    name text collate "C" primary key,
    doc text not null,
    sees_all boolean not null,
    gate_secret text
);
insert into role values ('admin', '{"kind":"human","can_handoff_to":["*"]}', true, null);

create table token (
    id text collate "C" primary key,
    role text collate "C" not null references role,
    sha256 bytea not null unique,
    doc text not null
);

create table scope (
    kind text not null check (kind in ('user', 'tool', 'resource')),
    name text collate "C" not null,
    doc text not null,
    primary key (kind, name)
);

-- `doc` is the task. The other columns are derived from it, for the queries that need them.
create table task (
    -- A new random number with each write to the row, heartbeats included. A count could recur after a restore.
    revision bigint not null,
    created_at timestamptz not null,
    -- No later than its next deadline.
    timer_at timestamptz,
    seq integer not null,
    priority smallint not null,
    claimable boolean not null,
    id text collate "C" primary key,
    state text collate "C" not null,
    owner text collate "C" not null,
    waiting_on text collate "C",
    flagged_for text collate "C",
    doc text not null,
    -- Eight bytes an entry, to tell a repeat without reading the record.
    older_digests bytea not null,
    newest_digests bytea not null,
    constraint live_tasks_wait_on_someone check ((waiting_on is null) = (state in ('CLOSED', 'CANCELED')))
-- A task grows, and is rewritten often. With room on its own page, only the part that changed is logged.
-- Inboxes are read from the oldest end, past the dead entries, so vacuum must not wait for a share of a large table to die.
) with (fillfactor = 40, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000, vacuum_index_cleanup = on);
alter table task alter older_digests set storage external;
create index task_inbox on task (waiting_on, priority, created_at, id) where waiting_on is not null;
create index task_claimable on task (waiting_on, priority, created_at, id) where claimable;
create index task_flagged on task (flagged_for, priority, created_at, id) where flagged_for is not null;
create index task_timer on task (timer_at) where timer_at is not null;

-- What a task can be listed by. Apart from `task`, so that a transition does not rewrite these index entries.
create table tag (
    created_at timestamptz not null,
    tag text collate "C" not null,
    task_id text collate "C" not null,
    primary key (tag, created_at, task_id)
);

create table event (
    seq integer not null,
    task_id text collate "C" not null,
    type text not null,
    doc text not null,
    primary key (task_id, seq)
-- Compressing a packet of usual size would cost more than writing it.
) with (toast_tuple_target = 4080);

-- Written with each event, and emptied into `feed` by the relay. It stays too small to need an index.
create table outbox (
    at timestamptz not null,
    task_created_at timestamptz not null,
    seq integer not null,
    version integer not null,
    task_id text collate "C" not null,
    type text not null,
    state text not null,
    actor text not null,
    -- The roles whose inbox this is news for, with spaces between.
    news_for text not null
);

-- Numbered after commit by one relay at a time, so `position` has no gaps and never arrives out of order.
create table feed (
    position bigint primary key,
    like outbox
);

-- The first success of each write that came with an Idempotency-Key.
create table reply (
    at timestamptz not null,
    request_digest bigint not null,
    key uuid primary key,
    doc text not null
);
create index reply_age on reply (at);

create table link (
    waiter text collate "C" not null,
    awaited text collate "C" not null,
    kind text not null check (kind in ('child', 'dependency', 'block')),
    primary key (waiter, kind, awaited),
    check (waiter <> awaited)
);
create index link_awaited on link (awaited);

-- Tasks that must be ticked because something outside them changed.
create table nudge (
    id bigint generated always as identity primary key,
    task_id text collate "C" not null
);

create table lock (
    resource text collate "C" primary key,
    task_id text collate "C" not null
);
create sequence fence;

create table report (
    number bigint generated always as identity,
    commit_prefix text collate "C" not null,
    doc text not null,
    primary key (commit_prefix, number)
);

create table deployment (
    number bigint generated always as identity,
    commit_prefix text collate "C" not null,
    ref_sha256 bytea not null,
    doc text not null,
    primary key (commit_prefix, number)
);
create index deployment_place on deployment (ref_sha256, number);

create table subscription (
    id text collate "C" primary key,
    url text not null,
    role text collate "C" references role,
    types text[],
    secret text not null,
    disabled boolean not null default false,
    created_at timestamptz not null
);

create table delivery (
    position bigint not null,
    due_at timestamptz not null,
    attempts integer not null default 0,
    -- Attempts since it was queued or last retried by hand: the index into the retry delays.
    tries integer not null default 0,
    id text collate "C" primary key,
    subscription_id text collate "C" not null,
    task_id text collate "C" not null,
    status text not null default 'pending' check (status in ('pending', 'delivered', 'dead')),
    last_error text
);
create index delivery_due on delivery (subscription_id, due_at, position) where status = 'pending';
create index delivery_task on delivery (task_id, position);
create index delivery_finished on delivery (due_at) where status <> 'pending';

create table search (
    created_at timestamptz not null,
    task_id text collate "C" primary key,
    -- What the task has added to `tally`, to be taken back when it changes.
    contribution text not null,
    terms bigint[] not null
);
alter table search alter terms set storage external;
create index search_terms on search using gin (terms);

-- Statistics summed by the day or minute in which tasks were created, by who may see them, and by group.
create table tally (
    start timestamptz not null,
    is_day boolean not null,
    grouping text collate "C" not null,
    -- A hash of `audience` and `name`, which can be too long to index.
    id bytea not null,
    audience text not null,
    name text not null,
    doc text not null,
    primary key (grouping, is_day, start, id)
);

-- A browser signed in to the board, or a one-time link that will sign one in.
create table session (
    sha256 bytea primary key,
    token_sha256 bytea not null,
    is_link boolean not null,
    expires_at timestamptz not null
);
