-- A key keeps the retention under which it was recorded. Where `retention` is set, it has been
-- added to `finish_time`, which is then the time at which the key expires. So one index serves
-- keys of any retention, and a running 0.1.0, whose keys have none, takes no others for expired.
ALTER TABLE onceward_idempotency.keys ADD COLUMN retention interval;

-- Whether the operator's verdict is to be followed without confirmation.
ALTER TABLE onceward_idempotency.leases ADD COLUMN forced boolean NOT NULL DEFAULT false;

-- Whether the request has been woken since its latest attempt began.
ALTER TABLE onceward_idempotency.leases ADD COLUMN woken boolean NOT NULL DEFAULT false;

-- 0.1.0 would resume a request without its new fields, and could record a wrong answer. Newer
-- servers keep this equal to `attempt`, so 0.1.0 cannot take over a lease that one of them has had.
ALTER TABLE onceward_idempotency.leases ADD COLUMN guarded_attempt integer
CONSTRAINT upgrade_this_server_to_resume_this_request CHECK (guarded_attempt = attempt);

-- When due_time was last set. A time in the future shows that the database's clock has gone back
-- since, so that due_time is too late.
ALTER TABLE onceward_idempotency.leases ADD COLUMN schedule_time timestamptz;

-- Serves the worker that corrects such due times.
CREATE INDEX leases_by_schedule_time ON onceward_idempotency.leases (schedule_time);

-- Statistics would keep samples of erased answers. Setting a column's type to the one that it has
-- rewrites nothing, and drops those that were already taken.
ALTER TABLE onceward_idempotency.keys
    ALTER body TYPE bytea, ALTER body SET STATISTICS 0,
    ALTER metadata TYPE bytea, ALTER metadata SET STATISTICS 0;
ALTER TABLE onceward_idempotency.leases
    ALTER request TYPE bytea, ALTER request SET STATISTICS 0,
    ALTER progress TYPE bytea, ALTER progress SET STATISTICS 0;

-- For each operation, the latest finish time among its keys that were deleted. So a service with a
-- short retention leaves others able to settle. The empty name stands for every operation.
CREATE TABLE onceward_idempotency.expiry_by_operation (
    operation text COLLATE "C" PRIMARY KEY,
    deleted_through timestamptz NOT NULL
);

-- When the latest erasure began.
ALTER TABLE onceward_idempotency.expiry ADD COLUMN erase_time timestamptz NOT NULL DEFAULT '-infinity';

INSERT INTO onceward_idempotency.expiry_by_operation
SELECT '', deleted_through FROM onceward_idempotency.expiry;

-- 0.1.0 would delete keys without noting that in the new table. Only its expiry inserts here.
CREATE FUNCTION onceward_idempotency.refuse_old_expiry() RETURNS trigger
LANGUAGE plpgsql
AS $$
BEGIN
    RAISE 'only newer servers expire the keys of this database: upgrade this server';
END
$$;

CREATE TRIGGER refuse_old_expiry BEFORE INSERT ON onceward_idempotency.expiry
FOR EACH ROW EXECUTE FUNCTION onceward_idempotency.refuse_old_expiry();

-- What each key holds.
CREATE FUNCTION onceward_idempotency.find_keys(callers text[], names text[])
RETURNS SETOF onceward_idempotency.finding
LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
BEGIN
    RETURN QUERY
    SELECT w.ordinal, k.key IS NOT NULL,
        -- No claim commits in this state, so only its own transaction can see it.
        k.code IS NULL AND k.finish_time IS NOT NULL,
        k.method, k.fingerprint, k.code, k.body, k.metadata,
        CASE WHEN k.code IS NULL AND k.finish_time IS NULL THEN (
            SELECT l.id FROM onceward_idempotency.leases AS l
            WHERE l.caller = w.caller AND l.key = w.key
                AND (NOT l.held OR l.due_time <= clock_timestamp())
        ) END
    FROM (SELECT unnest(callers), unnest(names), generate_subscripts(names, 1)::bigint)
        AS w (caller, key, ordinal)
    LEFT JOIN LATERAL (
        SELECT * FROM onceward_idempotency.keys AS c
        WHERE c.caller = w.caller AND c.key = w.key LIMIT 1
    ) AS k ON true;

    -- A commit that never reached the synchronous standby becomes visible after a restart. Locking
    -- a row writes WAL, so our own commit waits until the standby has everything that we read.
    -- Under Citus, that standby would be a worker's, whose settings are not ours.
    IF current_setting('synchronous_standby_names') <> ''
        OR current_setting('citus.version', true) IS NOT NULL
    THEN
        PERFORM FROM unnest(callers, names) AS w (caller, key),
        LATERAL (
            SELECT FROM onceward_idempotency.keys AS c
            WHERE c.caller = w.caller AND c.key = w.key FOR KEY SHARE
        ) AS k
        LIMIT 1;
    END IF;
END
$$;

-- An erased answer has a code and no body. 0.1.0 would not know what to say of one, and reads
-- every key through `find`.
CREATE OR REPLACE FUNCTION onceward_idempotency.find(callers text[], names text[])
RETURNS SETOF onceward_idempotency.finding
LANGUAGE plpgsql
AS $$
DECLARE
    finding onceward_idempotency.finding;
BEGIN
    FOR finding IN SELECT * FROM onceward_idempotency.find_keys(callers, names) LOOP
        IF finding.code IS NOT NULL AND finding.body IS NULL THEN
            RAISE 'the answer of this key has been erased: upgrade this server to read it';
        END IF;
        RETURN NEXT finding;
    END LOOP;
END
$$;

CREATE FUNCTION onceward_idempotency.refuse_commit() RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    RAISE 'a handler sent COMMIT in the transaction of its Claim, which only the engine may end'
    USING ERRCODE = 'invalid_transaction_termination';
END
$$;

-- Makes COMMIT fail until `record_outcomes` has run. PostgreSQL runs the query of a held cursor
-- when its transaction commits, unless the cursor has been closed.
CREATE FUNCTION onceward_idempotency.forbid_commit() RETURNS void
LANGUAGE plpgsql
AS $$
BEGIN
    EXECUTE 'DECLARE onceward_claim CURSOR WITH HOLD FOR SELECT onceward_idempotency.refuse_commit()';
END
$$;

-- The advisory lock of a key. Its seed differs between schemas, and is 0, as in 0.1.0, for the
-- default one, whose name is split here so that it is not replaced.
CREATE FUNCTION onceward_idempotency.lock_id(caller text, key text) RETURNS bigint
LANGUAGE sql IMMUTABLE
AS $$
    SELECT hashtextextended(key, hashtextextended(
        caller, hashtext('onceward_idempotency') # hashtext('onceward' || '_idempotency')
    ))
$$;

-- Claims the keys, and returns a finding for each claim that lost. The advisory lock only keeps
-- the insert from waiting on another transaction's claim; the primary key decides. The losers are
-- read in a statement of their own, whose snapshot has what committed during the insert.
CREATE FUNCTION onceward_idempotency.claim_keys(
    callers text[], names text[], fingerprints bytea[], operation text,
    expire_time timestamptz, kept_for interval
) RETURNS SETOF onceward_idempotency.finding
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    won_callers text[];
    won_names text[];
BEGIN
    WITH won AS (
        INSERT INTO onceward_idempotency.keys
            (caller, key, fingerprint, method, finish_time, retention)
        SELECT caller, key, fingerprint, operation, expire_time, kept_for
        FROM (SELECT unnest(callers), unnest(names), unnest(fingerprints))
            AS claim (caller, key, fingerprint)
        WHERE pg_try_advisory_xact_lock(onceward_idempotency.lock_id(caller, key))
        ON CONFLICT DO NOTHING
        RETURNING caller, key
    )
    SELECT array_agg(caller), array_agg(key) INTO won_callers, won_names FROM won;
    IF won_names IS NOT NULL THEN
        PERFORM onceward_idempotency.forbid_commit();
    END IF;
    IF cardinality(won_names) IS DISTINCT FROM cardinality(names) THEN
        RETURN QUERY
        SELECT * FROM onceward_idempotency.find_keys(callers, names)
        WHERE (callers[ordinal], names[ordinal])
            NOT IN (SELECT unnest(won_callers), unnest(won_names));
    END IF;
END
$$;

-- Records outcomes, and allows COMMIT again. A null code marks a key as held by a lease.
CREATE FUNCTION onceward_idempotency.record_outcomes(
    callers text[], names text[], codes smallint[], bodies bytea[], metadatas bytea[],
    expire_time timestamptz, kept_for interval
) RETURNS bigint
LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
    commit_guard refcursor := 'onceward_claim';
    recorded bigint;
BEGIN
    CLOSE commit_guard;
    UPDATE onceward_idempotency.keys AS k
    SET code = o.code, body = o.body, metadata = o.metadata,
        -- A claim has set it already, so that this update changes no indexed column.
        finish_time = CASE WHEN o.code IS NOT NULL THEN coalesce(k.finish_time, expire_time) END,
        retention = CASE WHEN o.code IS NOT NULL THEN kept_for END
    FROM (SELECT unnest(callers), unnest(names), unnest(codes), unnest(bodies), unnest(metadatas))
        AS o (caller, key, code, body, metadata)
    WHERE k.ctid = (
        SELECT c.ctid FROM onceward_idempotency.keys AS c
        WHERE c.caller = o.caller AND c.key = o.key
    ) AND k.code IS NULL;
    GET DIAGNOSTICS recorded = ROW_COUNT;
    RETURN recorded;
END
$$;

-- Claims all of the keys together with their outcomes, or none of them. `taken` has the ordinals
-- of those that stood in the way. If it is null although nothing was won, the outcomes were
-- computed for a time, `prepare_time`, that is in the future or more than a second ago.
CREATE FUNCTION onceward_idempotency.claim_with_outcomes(
    callers text[], names text[], fingerprints bytea[], operation text,
    bodies bytea[], metadatas bytea[], expire_time timestamptz, kept_for interval,
    prepare_time timestamptz, lock_wait text,
    OUT won boolean, OUT taken integer[], OUT clock timestamptz
)
LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
    locked boolean[];
BEGIN
    lock_wait := set_config('lock_timeout', lock_wait, true);
    locked := ARRAY(
        SELECT pg_try_advisory_xact_lock(onceward_idempotency.lock_id(caller, key))
        FROM (SELECT unnest(callers), unnest(names)) AS w (caller, key)
    );
    -- A statement of its own, whose snapshot has every claim that committed before those locks.
    SELECT array_agg(ordinal) INTO taken
    FROM (SELECT unnest(callers), unnest(names), unnest(locked), generate_subscripts(names, 1))
        AS w (caller, key, is_locked, ordinal)
    WHERE NOT is_locked OR (
        SELECT true FROM onceward_idempotency.keys AS k WHERE k.caller = w.caller AND k.key = w.key
    );
    clock := clock_timestamp();
    won := taken IS NULL AND prepare_time BETWEEN clock - interval '1 second' AND clock;
    IF won THEN
        INSERT INTO onceward_idempotency.keys
            (caller, key, fingerprint, body, metadata, code, method, finish_time, retention)
        SELECT unnest(callers), unnest(names), unnest(fingerprints), unnest(bodies),
            unnest(metadatas), 0, operation, expire_time, kept_for;
    END IF;
END
$$;
