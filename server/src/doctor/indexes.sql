-- Every index that a user made. One that is dropped while this runs has no definition.
SELECT * FROM (
    SELECT
        i.indexrelid::bigint AS oid,
        coalesce(pg_partition_root(i.indexrelid)::oid, i.indexrelid)::bigint AS root_oid,
        i.indrelid::bigint AS table_oid,
        n.nspname::text AS schema,
        has_schema_privilege(n.oid, 'USAGE') AS schema_is_usable,
        t.relname::text AS table,
        c.relname::text AS name,
        format('%I.%I', n.nspname, c.relname) AS quoted,
        format('%I.%I', n.nspname, t.relname) AS quoted_table,
        pg_get_indexdef(i.indexrelid) AS definition,
        am.amname::text AS method,
        (SELECT jsonb_agg(jsonb_build_object(
                    'expression', pg_get_indexdef(i.indexrelid, k, false),
                    'statistics_name', CASE WHEN i.indkey[k - 1] = 0 THEN
                        format('%I.%I', n.nspname, left(c.relname, 12) || '_' || i.indexrelid || '_' || k) END,
                    'collation', i.indcollation[k - 1]::bigint,
                    'operator_class', i.indclass[k - 1]::bigint,
                    'descending', i.indoption[k - 1] & 1 <> 0,
                    'nulls_first', i.indoption[k - 1] & 2 <> 0) ORDER BY k)
         FROM generate_series(1, i.indnkeyatts::int) k) AS keys,
        ARRAY(SELECT pg_get_indexdef(i.indexrelid, k, false)
              FROM generate_series(i.indnkeyatts + 1, i.indnatts::int) k) AS included,
        pg_get_expr(i.indpred, i.indrelid) AS predicate,
        i.indisunique AS unique,
        i.indnullsnotdistinct AS nulls_not_distinct,
        NOT i.indimmediate AS deferrable,
        i.indisvalid AS valid,
        c.relkind = 'I' AS partitioned,
        i.indisreplident OR i.indisclustered OR c.relispartition
            OR EXISTS (SELECT FROM pg_constraint WHERE conindid = i.indexrelid)
            OR EXISTS (SELECT FROM pg_depend
                       WHERE classid = 'pg_class'::regclass AND deptype = 'e'
                         AND objid IN (i.indexrelid, i.indrelid)) AS pinned,
        -- Another role's progress row shows only its pid, but its locks are there for all to see.
        NOT i.indisvalid AND EXISTS (
            SELECT FROM pg_stat_progress_create_index p JOIN pg_locks l USING (pid)
            WHERE p.datname = current_database() AND l.relation = i.indrelid) AS building,
        usage.*
    FROM pg_index i
    JOIN pg_class c ON c.oid = i.indexrelid
    JOIN pg_class t ON t.oid = i.indrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
    JOIN pg_am am ON am.oid = c.relam
    CROSS JOIN LATERAL (
        SELECT coalesce(sum(pg_relation_size(part)), 0)::bigint AS size_bytes,
               sum(pg_stat_get_numscans(part))::bigint AS scans,
               sum((SELECT greatest(reltuples, 0) FROM pg_class WHERE oid = part))::bigint AS entries
        FROM (SELECT i.indexrelid UNION SELECT relid::oid FROM pg_partition_tree(i.indexrelid)) p (part)
    ) usage
    WHERE n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
) indexes
WHERE definition IS NOT NULL
ORDER BY schema, "table", name
