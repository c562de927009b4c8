ALTER TABLE onceward.posts ADD COLUMN coauthor_ids text[] NOT NULL DEFAULT '{}';

-- Serves the author filter, beside posts_by_author: one entry for each co-author of each post.
CREATE TABLE onceward.post_coauthors (
    post_id uuid NOT NULL,
    published_at timestamptz NOT NULL,
    is_published boolean NOT NULL,
    coauthor_id text COLLATE "C" NOT NULL,
    CONSTRAINT posts_by_coauthor PRIMARY KEY (coauthor_id, is_published, published_at, post_id)
);

-- The main author gets no entry, so that a listing has each post once.
CREATE FUNCTION onceward.index_coauthors() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP <> 'INSERT' THEN
        DELETE FROM onceward.post_coauthors
        WHERE coauthor_id = ANY (OLD.coauthor_ids)
            AND (is_published, published_at, post_id) = (OLD.is_published, OLD.published_at, OLD.id);
    END IF;
    INSERT INTO onceward.post_coauthors (coauthor_id, is_published, published_at, post_id)
    SELECT unnest(array_remove(NEW.coauthor_ids, NEW.author_id)), NEW.is_published,
        NEW.published_at, NEW.id
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;

CREATE TRIGGER index_new_coauthors AFTER INSERT ON onceward.posts
FOR EACH ROW WHEN (NEW.coauthor_ids <> '{}') EXECUTE FUNCTION onceward.index_coauthors();

CREATE TRIGGER index_changed_coauthors
AFTER UPDATE OF coauthor_ids, author_id, is_published, publish_time, create_time ON onceward.posts
FOR EACH ROW
WHEN (OLD.coauthor_ids || NEW.coauthor_ids <> '{}'
    AND (OLD.coauthor_ids, OLD.author_id, OLD.is_published, OLD.published_at)
        <> (NEW.coauthor_ids, NEW.author_id, NEW.is_published, NEW.published_at))
EXECUTE FUNCTION onceward.index_coauthors();

CREATE TRIGGER index_deleted_coauthors AFTER DELETE ON onceward.posts
FOR EACH ROW WHEN (OLD.coauthor_ids <> '{}') EXECUTE FUNCTION onceward.index_coauthors();
