-- Format 2. Migrations run with the schema `taskledger` as the search path; everything else names it.
-- `store/upgrade.rs` then fills in what must be worked out from each task's history.

-- A format 1 replica can still reach these tables, since a user named `taskledger` has this schema in its default
-- search path. Each of its writes uses one of the names that go here, and so fails.
alter table ledger rename to ledger_state;
alter table nudge rename to pending_tick;
alter table session rename to board_session;
alter table reply rename at to kept_at;
alter table delivery rename due_at to next_at;
drop function enter_epoch(bigint);

-- Later formats need no such care: every write passes through this.
create function require_format(known bigint) returns boolean language plpgsql as $$
begin
    if (select max(version) from taskledger.ledger_migration) > known then
        raise object_not_in_prerequisite_state using message = 'this ledger is from a newer taskledger; upgrade this binary';
    end if;
    return true;
end $$;

-- The last transaction to change something that tasks share, such as a commit's evidence or a lock's name.
-- Each such thing is hashed to a slot.
create table guard (
    changed_by xid8 not null,
    slot integer primary key
) with (fillfactor = 50);

-- `slots` must be sorted, so that two writers cannot deadlock.
create function lock_guards(slots integer[], changed integer[]) returns void language plpgsql as $$
begin
    perform case when slot = any(changed) then pg_advisory_xact_lock(7421, slot) else pg_advisory_xact_lock_shared(7421, slot) end
    from unnest(slots) slot;
end $$;

create function mark_guards(changed integer[]) returns void language plpgsql as $$
begin
    insert into taskledger.guard select pg_current_xact_id(), unnest(changed)
    on conflict (slot) do update set changed_by = excluded.changed_by;
end $$;

-- Fails if the team's rules or any of `slots` have changed since the snapshot, and keeps them from changing until the
-- transaction ends. A function, because each of its statements sees what was committed while the one before it waited.
create function enter_write(
    expected_epoch bigint, known_format bigint, since pg_snapshot, slots integer[], changed integer[], row_patience text
) returns boolean language plpgsql as $$
begin
    perform set_config('lock_timeout', '3s', true), pg_advisory_xact_lock_shared(7420, 1);
    if slots <> '{}' then
        perform taskledger.lock_guards(slots, changed);
        -- A transaction that is yet to come is another cluster's, from before a `pg_dump`.
        perform taskledger.still_holds(not exists (
            select from taskledger.guard where slot = any(slots) and not pg_visible_in_snapshot(changed_by, since)
                and changed_by < pg_snapshot_xmax(pg_current_snapshot())
        ));
    end if;
    if changed <> '{}' then
        perform taskledger.mark_guards(changed);
    end if;
    perform set_config('lock_timeout', row_patience, true);
    return taskledger.require_format(known_format) and taskledger.still_holds(
        current_setting('transaction_isolation') = 'read committed' and (select epoch from taskledger.ledger_state) = expected_epoch
    );
end $$;

-- The revision of the team in which each of its rows was last written or deleted, so that replicas read only those.
create table team_change (
    revision bigint not null unique,
    kind text collate "C" not null,
    name text collate "C" not null,
    primary key (kind, name)
);

-- A role whose times were shortened, and how far through its live tasks their timers have been set anew.
create table retiming (
    created_at timestamptz not null default 'epoch',
    revision bigint not null,
    priority smallint not null default -1,
    role text collate "C" primary key,
    task_id text collate "C" not null default ''
);

-- The task whose write left the tick owing, so that the same request can see to it.
alter table pending_tick add caused_by text collate "C";

-- The task's participants, with spaces between, so that a replica can tell which of its streams an event is for.
alter table outbox add audience text not null default '';
alter table feed add audience text not null default '';

-- Each list has an index that gives it in order.
drop index task_inbox;
create index task_inbox on task (waiting_on, state, priority, created_at, id) where waiting_on is not null;
create index task_owned on task (owner, state, priority, created_at, id);
create index task_state on task (state, created_at, id);
delete from tag where tag = 'canceled' or tag like 'ended:%';

-- What a task has added to `tally`, to be taken back when it changes. Apart from its search terms, which change less often.
create table counted (
    -- Of the texts that the terms were made from.
    text_digest bigint not null,
    task_id text collate "C" primary key,
    -- The tags of those who see it, with spaces between.
    seen_by text not null,
    contribution text not null
) with (fillfactor = 70);
alter table search drop contribution;

-- A sum is now kept for each tag that readers see tasks by, so that a reader's sums are few. Every task is counted again.
truncate tally;
alter table tally drop constraint tally_pkey, drop audience, add seen_by text collate "C" not null,
    add primary key (seen_by, grouping, is_day, start, id);
update ledger_state set indexed_to = 0;

-- Tasks to be counted again though they have no new event, since a role has taken them to another project.
create table recount (task_id text collate "C" primary key);

-- A reply starts with the id of its task or report, by which removal finds it.
create index reply_subject on reply ((split_part(left(doc, 200), '"', 4) collate "C"));

-- The tag of the tasks that the role may see, which its subscriptions are held to.
alter table role drop sees_all, add visible_tag text collate "C" not null default 'none';

-- The token and the instance that hold the task, or that held it when it was canceled.
alter table task drop flagged_for, add holder text collate "C";
create index task_held on task (holder) where holder is not null and waiting_on is not null;
create index task_interrupted on task (holder, created_at) where holder is not null and waiting_on is null;

-- How far a role has read a task's messages, or whether an agent has heard that its task was canceled.
create table read_mark (
    seq integer not null,
    task_id text collate "C" not null,
    reader text collate "C" not null,
    primary key (task_id, reader)
);

-- What a project's team file says a tool's name stands for.
create table tool (
    project text collate "C" not null,
    name text collate "C" not null,
    doc text not null,
    primary key (project, name)
);

-- A scope holds in every project. This is the one whose team file may change it.
alter table scope add project text collate "C" not null default 'default';

-- A name can be locked once in each project.
alter table lock drop constraint lock_pkey, add primary key (resource, task_id);

-- A side effect that must happen once in a whole project. The key is hashed, so that the row can outlive an erasure.
create table shared_action (
    project text collate "C" not null,
    key_sha256 bytea not null,
    task_id text collate "C" not null,
    outcome text not null,
    primary key (key_sha256, project)
);

-- `doc` is null, and `size` 0, until the upload is whole.
create table attachment (
    size bigint not null default 0,
    begun_at timestamptz not null,
    id text collate "C" primary key,
    task_id text collate "C" not null,
    project text collate "C" not null,
    sha256 text,
    doc text
);
create index attachment_task on attachment (task_id);
create index attachment_project on attachment (project) include (size);
create index attachment_unfinished on attachment (begun_at) where doc is null;

create table attachment_piece (
    number integer not null,
    attachment_id text collate "C" not null references attachment on delete cascade,
    bytes bytea not null,
    primary key (attachment_id, number)
);
-- Compressing would take the core that tasks' writes need.
alter table attachment_piece alter bytes set storage external;


-- When the task ended, until it is erased.
alter table task add kept_since timestamptz;
create index task_kept on task (kept_since) where kept_since is not null;

-- A task in the inbox of each role that one of its attention flags is for.
create table flag (
    created_at timestamptz not null,
    priority smallint not null,
    role text collate "C" not null,
    task_id text collate "C" not null,
    primary key (role, priority, created_at, task_id)
);

-- A job that has said that it is running is open until its result comes, under the same key. `lost_at` is when it
-- will have been silent for too long.
alter table report add key text collate "C", add is_open boolean not null default false, add lost_at timestamptz;
create index report_lost_at on report (lost_at) where lost_at is not null;

-- CI's word counts for the tasks of the project that posted it. The admin's, which is null here, counts for all.
alter table report add project text collate "C" default 'default';
alter table deployment add project text collate "C" default 'default';

-- A commit that was squashed or rebased into another.
create table merged (
    number bigint generated always as identity,
    commit_prefix text collate "C" not null,
    successor_prefix text collate "C" not null,
    project text collate "C",
    doc text not null,
    primary key (commit_prefix, number)
);
create index merged_successor on merged (successor_prefix);

-- How far tasks' traces have been exported. It has a row from the first time that a replica runs with tracing on.
create table traced (
    only_row boolean primary key default true check (only_row),
    position bigint not null
);
-- Their numbers commit out of order, so no cursor could follow them.
alter table report add is_untraced boolean not null default false;
alter table deployment add is_untraced boolean not null default false;
create index report_untraced on report (number) where is_untraced;
create index deployment_untraced on deployment (number) where is_untraced;
create index report_number on report (number);

-- Tells this ledger's CloudEvents from another's.
alter table ledger_state add id uuid not null default gen_random_uuid();


alter table subscription
    add format text not null default 'cloudevents',
    -- The feed position up to which its deliveries have been queued.
    add queued_to bigint not null default 0,
    -- No call is made before either: the first is the receiver's wish, and the second spaces a chat's messages.
    add paused_until timestamptz,
    add next_call_at timestamptz,
    add delivered_at timestamptz,
    add failed_at timestamptz,
    add last_error text,
    -- The task whose flag tells the admin that it has given up on a delivery, and since when.
    add trouble_task_id text collate "C",
    add trouble_since timestamptz;
update subscription set queued_to = (select coalesce(max(position), 0) from feed);
update subscription s set trouble_since = now(), trouble_task_id = (
    select task_id from delivery where subscription_id = s.id and status = 'dead' order by position desc limit 1
) where disabled;
insert into pending_tick (task_id) select trouble_task_id from subscription where trouble_task_id is not null;

-- 0, or which reminder of an escalation it is.
alter table delivery add reminder integer not null default 0;
create index delivery_dead on delivery (next_at) include (subscription_id) where status = 'dead';
create index delivery_dead_task on delivery (task_id) where status = 'dead';

-- Written every few seconds at most, and with no new revision of the team.
alter table token add last_seen timestamptz;
create index token_seen on token (role, last_seen);

-- The link that a session came from, until its cookie first comes back.
alter table board_session add link_sha256 bytea;

-- No query filters on these, and sampling them is most of the cost of ANALYZE.
alter table task alter doc set statistics 0, alter older_digests set statistics 0, alter newest_digests set statistics 0;
alter table event alter doc set statistics 0;
alter table reply alter doc set statistics 0;

-- The views are for people and BI tools, and docs/sql.md describes them. None can be written to.

-- A row that is damaged reads as null, and so costs the views that row alone.
create function readable(doc text) returns jsonb language plpgsql immutable as $$
begin
    return doc::jsonb;
exception when data_exception then
    return null;
end $$;

create function from_microseconds(count jsonb) returns timestamptz language sql stable
    return to_timestamp(count::bigint / 1000000) + count::bigint % 1000000 * interval '1 microsecond';

create view tasks as select
    id as task_id,
    task.state,
    fields ->> 'goal' as goal,
    priority,
    fields ->> 'creator' as creator,
    owner,
    waiting_on,
    fields #>> '{terms,verifier}' as verifier,
    array(select jsonb_array_elements_text(fields -> 'participants')) as participants,
    coalesce(fields #> '{terms,labels}', '{}') as labels,
    fields #>> '{terms,parent}' as parent,
    fields #>> '{terms,follows}' as follows,
    array(select jsonb_array_elements_text(fields #> '{terms,depends_on}')) as depends_on,
    coalesce((fields #> '{counts,hops}')::integer, 0) as hops,
    coalesce((fields #> '{counts,bounces}')::integer, 0) as bounces,
    fields ? 'escalation' as escalated,
    array(select distinct raised ->> 'code' from jsonb_array_elements(fields -> 'attention') raised) as attention,
    coalesce((fields #> '{usage,tokens}')::numeric, 0) as tokens,
    coalesce((fields #> '{usage,cost}')::numeric, 0) as cost,
    (fields -> 'version')::integer as version,
    seq,
    created_at,
    from_microseconds(fields -> 'updated_at') as updated_at,
    case when waiting_on is not null then from_microseconds(fields #> '{clocks,waiting_since}') end as waiting_since,
    case when waiting_on is null then from_microseconds(fields #> '{clocks,waiting_since}') end as ended_at,
    fields ? 'erased' as erased
from task, readable(doc) fields;

create view events as select
    task_id,
    seq,
    (fields -> 'version')::integer as version,
    type,
    (fields ->> 'at')::timestamptz as at,
    fields ->> 'actor' as actor,
    fields ? 'human' as by_human,
    fields ->> 'user' as "user",
    fields ->> 'from_state' as from_state,
    fields ->> 'state' as state,
    fields ->> 'traceparent' as traceparent,
    fields -> 'data' as data
from event, readable(doc) fields;

create view entries as select
    task_id,
    entry ->> 'id' as entry_id,
    case left(entry ->> 'id', 1)
        when 'F' then 'fact' when 'H' then 'hypothesis' when 'D' then 'decision' when 'R' then 'rejected_path'
        when 'Q' then 'open_question' when 'A' then 'artifact' when 'C' then 'criterion'
    end as kind,
    entry ->> 'author' as author,
    entry ->> 'statement' as statement,
    entry ->> 'why' as why,
    entry ->> 'evidence' as evidence,
    entry ->> 'type' as artifact_type,
    entry ->> 'ref' as ref,
    entry ->> 'inherited_from' as inherited_from,
    seq,
    (fields ->> 'at')::timestamptz as added_at,
    coalesce(retired.how, 'live') as status,
    retired.at as retired_at
from event
    cross join readable(doc) fields
    cross join jsonb_array_elements(fields -> 'entries') entry
    left join (
        select task_id as of_task, gone ->> 'id' as id, gone ->> 'how' as how, (fields ->> 'at')::timestamptz as at
        from event, readable(doc) fields, jsonb_array_elements(fields -> 'retired') gone
        where type in ('recorded', 'amended')
    ) retired on (retired.of_task, retired.id) = (task_id, entry ->> 'id');

create view handoffs as select
    offer.task_id,
    offer.data #>> '{offer,handoff_id}' as handoff_id,
    offer.seq,
    coalesce(offer.data ->> 'owner', offer.actor) as from_role,
    offer.data #>> '{offer,to_role}' as to_role,
    offer.data ->> 'reason' as reason,
    offer.data #>> '{offer,next_required}' as next_required,
    offer.at as offered_at,
    case
        when outcome.type is null then 'offered'
        when outcome.type in ('accepted', 'declined', 'withdrawn') then outcome.type
        else 'superseded'
    end as status,
    outcome.at as settled_at,
    case when outcome.type in ('declined', 'withdrawn') then outcome.data ->> 'reason' end as outcome_reason
from events offer left join lateral (
    select type, at, data from events
    where task_id = offer.task_id and seq > offer.seq
        and type in ('accepted', 'declined', 'withdrawn', 'offered', 'reassigned', 'canceled')
    order by seq limit 1
) outcome on true
where offer.type in ('offered', 'reassigned');
