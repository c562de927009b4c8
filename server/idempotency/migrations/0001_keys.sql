-- An administrator may have made it already, to choose its owner.
CREATE SCHEMA IF NOT EXISTS onceward_idempotency;

-- The migrations that have been applied.
CREATE TABLE onceward_idempotency.migrations (
    version integer PRIMARY KEY,
    apply_time timestamptz NOT NULL DEFAULT now()
);

-- One row for each idempotency key. Its primary key is the guarantee.
CREATE TABLE onceward_idempotency.keys (
    -- When the request finished; null while it is held by a lease. A claim sets it in advance, so
    -- that recording the outcome in the same transaction changes no indexed column.
    finish_time timestamptz,
    -- The gRPC code of the outcome; null until there is one.
    code smallint,
    caller text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    -- Both null for a void key.
    method text,
    fingerprint bytea,
    -- The response message, or the details of a refusal.
    body bytea,
    -- The status message, headers and trailers, if there are any.
    metadata bytea,
    PRIMARY KEY (caller, key)
);

-- Serves expiry.
CREATE INDEX keys_by_finish_time ON onceward_idempotency.keys (finish_time);

-- The keys whose work has passed a checkpoint and has not finished.
CREATE TABLE onceward_idempotency.leases (
    -- Random, because keys for other systems derive from it.
    id uuid NOT NULL,
    create_time timestamptz NOT NULL DEFAULT now(),
    -- While held, when the lease runs out. Otherwise, when recovery looks again.
    due_time timestamptz NOT NULL,
    -- The fencing token: each takeover adds one.
    attempt integer NOT NULL DEFAULT 1,
    held boolean NOT NULL DEFAULT true,
    -- An operator's word on whether the outside effect happened.
    happened boolean,
    caller text COLLATE "C" NOT NULL,
    key text COLLATE "C" NOT NULL,
    realm text COLLATE "C" NOT NULL,
    method text NOT NULL,
    request bytea NOT NULL,
    progress bytea NOT NULL,
    traceparent text,
    last_error text,
    PRIMARY KEY (caller, key)
);

-- Serves recovery.
CREATE INDEX leases_by_due_time ON onceward_idempotency.leases (realm, due_time);

-- One row: the latest finish time among the keys that were deleted. It tells whether an unknown
-- key may have expired, even if the retention has been changed since.
CREATE TABLE onceward_idempotency.expiry (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    deleted_through timestamptz NOT NULL
);
INSERT INTO onceward_idempotency.expiry (deleted_through) VALUES ('-infinity');

-- The hot statements that search a table are functions for the sake of their SET clauses. A
-- plan cached while the table was tiny would otherwise stay a sequential scan as it grows, and
-- the sessions belong to the application, whose settings are not ours to change.

CREATE FUNCTION onceward_idempotency.record(
    callers text[], names text[], codes smallint[], bodies bytea[], metadatas bytea[]
) RETURNS bigint
LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
DECLARE
    recorded bigint;
BEGIN
    UPDATE onceward_idempotency.keys AS k
    SET code = o.code, body = o.body, metadata = o.metadata,
        finish_time = CASE WHEN o.code IS NOT NULL THEN now() END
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

-- What a key holds. A key with no row has nothing but its ordinal.
CREATE TYPE onceward_idempotency.finding AS (
    ordinal bigint, is_stored boolean, is_ours boolean, method text, fingerprint bytea,
    code smallint, body bytea, metadata bytea, free_lease uuid
);

CREATE FUNCTION onceward_idempotency.find(callers text[], names text[])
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
    IF current_setting('synchronous_standby_names') <> '' THEN
        PERFORM FROM unnest(callers, names) AS w (caller, key),
        LATERAL (
            SELECT FROM onceward_idempotency.keys AS c
            WHERE c.caller = w.caller AND c.key = w.key FOR KEY SHARE
        ) AS k
        LIMIT 1;
    END IF;
END
$$;

-- Claims the keys, and returns a finding for each claim that lost. The advisory lock only keeps
-- the insert from waiting on another transaction's claim; the primary key decides. The losers are
-- read in a statement of their own, whose snapshot has what committed during the insert.
CREATE FUNCTION onceward_idempotency.claim(text[], text[], bytea[], text)
RETURNS SETOF onceward_idempotency.finding
LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    won bigint;
BEGIN
    INSERT INTO onceward_idempotency.keys (caller, key, fingerprint, method, finish_time)
    SELECT caller, key, fingerprint, $4, now()
    FROM (SELECT unnest($1), unnest($2), unnest($3)) AS claim (caller, key, fingerprint)
    WHERE pg_try_advisory_xact_lock(hashtextextended(key, hashtextextended(caller, 0)))
    ON CONFLICT DO NOTHING;
    GET DIAGNOSTICS won = ROW_COUNT;
    IF won < cardinality($2) THEN
        RETURN QUERY SELECT * FROM onceward_idempotency.find($1, $2) WHERE NOT is_ours;
    END IF;
END
$$;

CREATE FUNCTION onceward_idempotency.fence(text, text, uuid, integer) RETURNS boolean
LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
BEGIN
    PERFORM FROM onceward_idempotency.leases
    WHERE caller = $1 AND key = $2 AND id = $3 AND attempt = $4 AND held FOR NO KEY UPDATE;
    RETURN FOUND;
END
$$;

CREATE FUNCTION onceward_idempotency.end_lease(text, text) RETURNS void
LANGUAGE plpgsql
SET enable_seqscan = off SET plan_cache_mode = force_generic_plan SET jit = off
AS $$
BEGIN
    DELETE FROM onceward_idempotency.leases WHERE caller = $1 AND key = $2;
END
$$;
