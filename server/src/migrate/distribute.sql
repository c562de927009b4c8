-- Makes the site's tables one unit of a Citus cluster: each is a single shard, and all are
-- co-located. So every transaction runs on one worker, and Citus moves the tables together.
DO $$
DECLARE
    schemas regnamespace[] := ARRAY['onceward', 'onceward_idempotency', 'onceward_sandbox'];
    tables regclass[];
    triggers text[];
    colocate_with text;
    each_table regclass;
    statement text;
BEGIN
    -- Servers that start together take turns.
    PERFORM pg_advisory_xact_lock(hashtext('onceward'), 1);

    -- Citus needs a statement's arguments in order to plan it.
    FOR statement IN
        SELECT format('ALTER FUNCTION %s RESET plan_cache_mode', oid::regprocedure) FROM pg_proc
        WHERE pronamespace = ANY (schemas) AND 'plan_cache_mode=force_generic_plan' = ANY (proconfig)
    LOOP
        EXECUTE statement;
    END LOOP;

    SELECT array_agg(oid ORDER BY oid) FILTER (WHERE logicalrelid IS NULL),
        coalesce(min(logicalrelid::text), 'none')
    INTO tables, colocate_with
    FROM pg_class LEFT JOIN pg_dist_partition ON logicalrelid = oid
    WHERE relnamespace = ANY (schemas) AND relkind = 'r';
    IF tables IS NULL THEN
        RETURN;
    END IF;

    -- 0.1.0 counts the claims that it wins in a way that Citus gets wrong.
    CREATE OR REPLACE FUNCTION onceward_idempotency.claim(text[], text[], bytea[], text)
    RETURNS SETOF onceward_idempotency.finding LANGUAGE plpgsql
    AS 'BEGIN RAISE ''this database is distributed by Citus: upgrade this server''; END';

    -- Triggers would fire as the rows are copied to the worker, so they are made again afterwards.
    -- They reach only the site's own tables, which makes them safe.
    SET LOCAL citus.enable_unsafe_triggers = on;
    SELECT array_agg(pg_get_triggerdef(oid)) INTO triggers
    FROM pg_trigger WHERE tgrelid = ANY (tables) AND NOT tgisinternal;
    FOR statement IN
        SELECT format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass)
        FROM pg_trigger WHERE tgrelid = ANY (tables) AND NOT tgisinternal
    LOOP
        EXECUTE statement;
    END LOOP;

    FOREACH each_table IN ARRAY tables LOOP
        PERFORM create_distributed_table(each_table, NULL, colocate_with => colocate_with);
        -- Otherwise the coordinator keeps a copy, which no erasure would reach.
        PERFORM truncate_local_data_after_distributing_table(each_table);
        colocate_with := each_table::text;
    END LOOP;

    FOREACH statement IN ARRAY coalesce(triggers, '{}') LOOP
        EXECUTE statement;
    END LOOP;
END
$$
