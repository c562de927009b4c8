-- The earlier versions of each post, and the last one of a deleted post. Triggers keep them, so
-- that the edits and deletions of a 0.1.0 server can be undone too.
CREATE TABLE onceward.post_revisions (
    id uuid NOT NULL,
    version bigint NOT NULL,
    view_count bigint NOT NULL,
    create_time timestamptz NOT NULL,
    update_time timestamptz NOT NULL,
    publish_time timestamptz,
    -- Set on the last version of a post while it is deleted.
    delete_time timestamptz,
    is_published boolean NOT NULL,
    is_featured boolean NOT NULL,
    is_unannounced boolean NOT NULL,
    slug text COLLATE "C" NOT NULL,
    author_id text COLLATE "C" NOT NULL,
    coauthor_ids text[] NOT NULL,
    title text NOT NULL,
    byline text NOT NULL,
    source text NOT NULL,
    summary text NOT NULL,
    tags text[] NOT NULL,
    extra bytea,
    content text NOT NULL,
    PRIMARY KEY (id, version)
) WITH (toast_tuple_target = 4080);

-- Serves the listing of deleted posts, and the worker that removes them after 30 days.
CREATE INDEX posts_by_deletion ON onceward.post_revisions (delete_time, id)
WHERE delete_time IS NOT NULL;

-- A post keeps 25 versions, its current one included. One that is inserted with a later version
-- than the first may be coming back from a deletion, perhaps under an earlier slug.
CREATE FUNCTION onceward.keep_revision() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    post uuid := coalesce(NEW.id, OLD.id);
    last_slug text;
BEGIN
    IF TG_OP = 'INSERT' THEN
        UPDATE onceward.post_revisions SET delete_time = NULL
        WHERE id = post AND (delete_time IS NOT NULL) IS TRUE
        RETURNING slug INTO last_slug;
        IF last_slug <> NEW.slug THEN
            INSERT INTO onceward.post_slugs VALUES (post, NEW.update_time, last_slug)
            ON CONFLICT (post_id, slug) DO UPDATE SET rename_time = excluded.rename_time;
        END IF;
    ELSE
        INSERT INTO onceward.post_revisions VALUES (
            OLD.id, OLD.version, OLD.view_count, OLD.create_time, OLD.update_time, OLD.publish_time,
            CASE WHEN TG_OP = 'DELETE' THEN statement_timestamp() END, OLD.is_published,
            OLD.is_featured, OLD.is_unannounced, OLD.slug, OLD.author_id, OLD.coauthor_ids,
            OLD.title, OLD.byline, OLD.source, OLD.summary, OLD.tags, OLD.extra, OLD.content
        )
        ON CONFLICT DO NOTHING;
    END IF;
    DELETE FROM onceward.post_revisions
    WHERE id = post AND version <= (
        SELECT version FROM onceward.post_revisions WHERE id = post
        ORDER BY version DESC OFFSET CASE WHEN TG_OP = 'DELETE' THEN 25 ELSE 24 END LIMIT 1
    );
    RETURN NULL;
END
$$;

CREATE TRIGGER keep_edited_revision AFTER UPDATE OF version ON onceward.posts
FOR EACH ROW WHEN (OLD.version <> NEW.version) EXECUTE FUNCTION onceward.keep_revision();

CREATE TRIGGER keep_deleted_revision AFTER DELETE ON onceward.posts
FOR EACH ROW EXECUTE FUNCTION onceward.keep_revision();

CREATE TRIGGER keep_restored_revision AFTER INSERT ON onceward.posts
FOR EACH ROW WHEN (NEW.version > 1) EXECUTE FUNCTION onceward.keep_revision();

-- The slugs that each post has had. They outlast its revisions, as links to them do.
CREATE TABLE onceward.post_slugs (
    post_id uuid NOT NULL,
    rename_time timestamptz NOT NULL,
    slug text COLLATE "C" NOT NULL,
    PRIMARY KEY (post_id, slug)
);

-- Serves GetPost for a slug that no post has now.
CREATE INDEX posts_by_former_slug ON onceward.post_slugs (slug);

CREATE FUNCTION onceward.keep_slug() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO onceward.post_slugs VALUES (OLD.id, NEW.update_time, OLD.slug)
    ON CONFLICT (post_id, slug) DO UPDATE SET rename_time = excluded.rename_time;
    RETURN NULL;
END
$$;

CREATE TRIGGER keep_former_slug AFTER UPDATE OF slug ON onceward.posts
FOR EACH ROW WHEN (OLD.slug <> NEW.slug) EXECUTE FUNCTION onceward.keep_slug();
