-- Leaves a site's schemas there and empty, with their owners and default privileges.
-- psql supplies the array :schemas and the boolean :overwrite.
SET LOCAL onceward.schemas = :'schemas';
SET LOCAL onceward.overwrite = :'overwrite';
SET LOCAL search_path = '';
SET LOCAL client_min_messages = error;
SET LOCAL statement_timeout = 0;
SET LOCAL lock_timeout = '10s';

DO $$
DECLARE
    schemas name[] := current_setting('onceward.schemas');
    -- As pg_identify_object gives them.
    quoted text[] := ARRAY(SELECT quote_ident(unnest(schemas)));
    is_locked boolean;
    has_rows boolean;
    item record;
    dependents text;
BEGIN
    IF current_setting('server_encoding') <> 'UTF8' THEN
        RAISE 'the database''s encoding is %, and Onceward needs UTF8',
            current_setting('server_encoding');
    END IF;

    -- The first look takes no lock, so that a refusal does not hold up a site that is in use.
    FOREACH is_locked IN ARRAY '{false, true}'::boolean[] LOOP
        EXIT WHEN current_setting('onceward.overwrite')::boolean;
        FOR item IN
            SELECT format('%I.%I', schemaname, tablename) AS name, tablename FROM pg_tables
            WHERE schemaname = ANY(schemas)
                -- Migrating and starting a server fill these, and add the client `local`.
                AND tablename NOT IN (
                    'migrations', 'expiry', 'expiry_by_operation', 'destinations', 'post_indexer'
                )
        LOOP
            IF is_locked THEN
                EXECUTE 'LOCK ' || item.name;
            END IF;
            EXECUTE format('SELECT EXISTS (SELECT FROM %s WHERE %s)', item.name,
                CASE item.tablename WHEN 'clients' THEN 'name <> ''local''' ELSE 'true' END)
            INTO has_rows;
            IF has_rows THEN
                RAISE 'the database has data, in %; --overwrite discards it', item.name;
            END IF;
        END LOOP;
    END LOOP;

    -- CASCADE would drop another schema's views, triggers and foreign keys too.
    SELECT string_agg(DISTINCT dependent.type || ' ' || dependent.identity, ', ') INTO dependents
    FROM pg_depend,
        pg_identify_object(refclassid, refobjid, 0) AS ours,
        pg_identify_object(classid, objid, objsubid) AS dependent,
        pg_identify_object_as_address(classid, objid, objsubid) AS address
    WHERE deptype = 'n' AND ours.schema = ANY(quoted)
        -- A rule, a trigger or a default has no schema, and its address starts with its table's.
        AND coalesce(dependent.schema, quote_ident(address.object_names[1])) <> ALL(quoted);
    IF dependents IS NOT NULL THEN
        RAISE 'these depend on the tables to be replaced, so drop them first: %', dependents;
    END IF;

    FOR item IN
        SELECT type, identity FROM pg_depend, pg_identify_object(classid, objid, 0)
        WHERE refclassid = 'pg_namespace'::regclass AND deptype = 'n' AND schema = ANY(quoted)
            AND type NOT IN ('statistics object', 'extension')
        ORDER BY type <> 'table'
    LOOP
        EXECUTE format('DROP %s IF EXISTS %s CASCADE', item.type, item.identity);
    END LOOP;

    FOR item IN SELECT unnest(schemas) AS name EXCEPT SELECT nspname FROM pg_namespace LOOP
        EXECUTE format('CREATE SCHEMA %I', item.name);
    END LOOP;
END
$$;
