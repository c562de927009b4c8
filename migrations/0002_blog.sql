CREATE TABLE onceward.posts (
    id uuid PRIMARY KEY,
    version bigint NOT NULL DEFAULT 1,
    view_count bigint NOT NULL DEFAULT 0,
    create_time timestamptz NOT NULL DEFAULT now(),
    update_time timestamptz NOT NULL DEFAULT now(),
    -- What the post says. A draft may have one too, and keeps it.
    publish_time timestamptz,
    -- The post's place in listings. For a draft, its creation stands in.
    published_at timestamptz NOT NULL
        GENERATED ALWAYS AS (CASE WHEN is_published THEN publish_time ELSE create_time END) STORED,
    is_published boolean NOT NULL,
    is_featured boolean NOT NULL DEFAULT false,
    -- Scheduled, with its post.published event still to be sent.
    is_unannounced boolean NOT NULL DEFAULT false,
    slug text COLLATE "C" NOT NULL CONSTRAINT posts_by_slug UNIQUE,
    author_id text COLLATE "C" NOT NULL DEFAULT '',
    title text NOT NULL,
    byline text NOT NULL DEFAULT '',
    source text NOT NULL DEFAULT '',
    summary text NOT NULL DEFAULT '',
    tags text[] NOT NULL DEFAULT '{}',
    -- An encoded google.protobuf.Struct.
    extra bytea,
    content text NOT NULL DEFAULT ''
) WITH (toast_tuple_target = 4080); -- Compressing a short post costs more than it saves.

-- Serves the unfiltered listing.
CREATE INDEX posts_by_time ON onceward.posts (is_published, published_at, id);
-- Serves the featured filter.
CREATE INDEX posts_by_featured ON onceward.posts (is_published, is_featured, published_at, id);
-- Serves the author filter.
CREATE INDEX posts_by_author ON onceward.posts (author_id, is_published, published_at, id);
-- Serves the worker that announces scheduled posts.
CREATE INDEX posts_to_announce ON onceward.posts (publish_time) WHERE is_unannounced;

-- If the planner learns that nearly all posts have one author, or are not featured, it walks
-- posts_by_time and filters. That plan reads the whole table for any other value.
ALTER TABLE onceward.posts ALTER author_id SET STATISTICS 0, ALTER is_featured SET STATISTICS 0;

-- Serves the tag filter: an index with one entry for each tag of each post, kept by the triggers.
CREATE TABLE onceward.post_tags (
    post_id uuid NOT NULL,
    published_at timestamptz NOT NULL,
    is_published boolean NOT NULL,
    tag text COLLATE "C" NOT NULL,
    CONSTRAINT posts_by_tag PRIMARY KEY (tag, is_published, published_at, post_id)
);

CREATE FUNCTION onceward.index_tags() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    old_tag text;
BEGIN
    FOREACH old_tag IN ARRAY coalesce(OLD.tags, '{}') LOOP
        DELETE FROM onceward.post_tags
        WHERE (tag, is_published, published_at, post_id)
            = (old_tag, OLD.is_published, OLD.published_at, OLD.id);
    END LOOP;
    INSERT INTO onceward.post_tags (tag, is_published, published_at, post_id)
    SELECT unnest(NEW.tags), NEW.is_published, NEW.published_at, NEW.id
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;

CREATE TRIGGER index_new_tags AFTER INSERT ON onceward.posts
FOR EACH ROW WHEN (NEW.tags <> '{}') EXECUTE FUNCTION onceward.index_tags();

CREATE TRIGGER index_changed_tags
AFTER UPDATE OF tags, is_published, publish_time, create_time ON onceward.posts
FOR EACH ROW
WHEN ((OLD.tags, OLD.is_published, OLD.published_at) <> (NEW.tags, NEW.is_published, NEW.published_at))
EXECUTE FUNCTION onceward.index_tags();

CREATE TRIGGER index_deleted_tags AFTER DELETE ON onceward.posts
FOR EACH ROW WHEN (OLD.tags <> '{}') EXECUTE FUNCTION onceward.index_tags();
