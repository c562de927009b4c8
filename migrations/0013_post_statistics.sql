-- Statistics hold samples of a column's values, which would keep the text of purged posts. No plan
-- depends on those of these columns.
DO $$
DECLARE
    triggers text[];
    statement text;
BEGIN
    -- Setting a column's type to the one that it has rewrites nothing, and drops the samples that
    -- were already taken. It is refused while a trigger names the column.
    triggers := ARRAY(
        SELECT pg_get_triggerdef(oid) FROM pg_trigger
        WHERE tgrelid = 'onceward.posts'::regclass
            AND tgname IN ('index_new_tags', 'index_changed_tags', 'index_deleted_tags', 'keep_former_slug')
    );
    DROP TRIGGER index_new_tags ON onceward.posts;
    DROP TRIGGER index_changed_tags ON onceward.posts;
    DROP TRIGGER index_deleted_tags ON onceward.posts;
    DROP TRIGGER keep_former_slug ON onceward.posts;
    ALTER TABLE onceward.posts
        ALTER slug TYPE text COLLATE "C", ALTER title TYPE text, ALTER byline TYPE text,
        ALTER source TYPE text, ALTER summary TYPE text, ALTER tags TYPE text[],
        ALTER extra TYPE bytea, ALTER content TYPE text;
    ALTER TABLE onceward.post_tags ALTER tag TYPE text COLLATE "C";
    ALTER TABLE onceward.outbox ALTER resource TYPE bytea;
    FOREACH statement IN ARRAY triggers LOOP
        EXECUTE statement;
    END LOOP;

    FOR statement IN
        SELECT format('ALTER TABLE %s ALTER %I SET STATISTICS 0', attrelid::regclass, attname)
        FROM pg_attribute
        WHERE atttypid = ANY (ARRAY['text', 'text[]', 'bytea', 'tsvector']::regtype[])
            AND attrelid = ANY (ARRAY[
                'onceward.posts', 'onceward.post_tags', 'onceward.post_coauthors',
                'onceward.post_revisions', 'onceward.post_slugs', 'onceward.post_search',
                'onceward.post_counts'
            ]::regclass[])
    LOOP
        EXECUTE statement;
    END LOOP;
    ALTER TABLE onceward.outbox ALTER resource SET STATISTICS 0;
END
$$;
