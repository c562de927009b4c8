-- One row for each post, which the indexer writes a moment after the post has changed.
CREATE TABLE onceward.post_search (
    post_id uuid PRIMARY KEY,
    published_at timestamptz NOT NULL,
    content_bytes integer NOT NULL,
    title_terms integer NOT NULL,
    is_published boolean NOT NULL,
    -- Whether some terms did not fit into `words`.
    is_truncated boolean NOT NULL,
    -- The labels in post_counts that this post is counted under.
    counted text[] NOT NULL,
    -- The post's terms with their positions, and the labels that filters match.
    words tsvector NOT NULL,
    -- Every term in order, between spaces. Null unless `words` has had to leave out a position.
    all_terms text
) WITH (toast_tuple_target = 8160);

-- Serves a search that few posts match.
CREATE INDEX post_search_by_word ON onceward.post_search USING gin (words);
-- Serves a search that many posts match, of which only the newest are wanted.
CREATE INDEX post_search_by_time ON onceward.post_search (is_published, published_at, post_id);

-- How many visible posts have each label, such as `tag:tea`, `author:ada` or `month:2024-01`.
CREATE TABLE onceward.post_counts (
    count bigint NOT NULL,
    label text COLLATE "C" PRIMARY KEY
) WITH (fillfactor = 70);

-- The posts that the indexer must look at: those that have changed, and scheduled ones when their
-- time comes. A trigger fills it, so that it has the writes of a 0.1.0 server too.
CREATE TABLE onceward.post_index_queue (
    due_time timestamptz NOT NULL,
    post_id uuid NOT NULL,
    PRIMARY KEY (due_time, post_id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

CREATE FUNCTION onceward.queue_for_indexing() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO onceward.post_index_queue VALUES (clock_timestamp(), coalesce(NEW.id, OLD.id));
    RETURN NULL;
END
$$;

CREATE TRIGGER queue_for_indexing AFTER INSERT OR UPDATE OF version OR DELETE ON onceward.posts
FOR EACH ROW EXECUTE FUNCTION onceward.queue_for_indexing();

-- One row, which whoever writes post_search or post_counts locks first.
CREATE TABLE onceward.post_indexer (
    is_the_row boolean PRIMARY KEY DEFAULT true CHECK (is_the_row),
    -- Posts with greater ids may be older than the queue, and are yet to be indexed. Null at the end.
    backfill_after uuid
);

INSERT INTO onceward.post_indexer (backfill_after) VALUES ('00000000-0000-0000-0000-000000000000');
