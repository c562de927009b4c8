-- A tag is indexed as it is written and in Unicode's composed form (NFC), so that a filter finds it
-- however its accents were typed. The two differ for few tags.

-- Waits for the writes that have used the old function, so that the next migration sees their tags.
LOCK onceward.posts IN SHARE MODE;

CREATE OR REPLACE FUNCTION onceward.index_tags() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    old_tag text;
BEGIN
    FOREACH old_tag IN ARRAY coalesce(OLD.tags, '{}') LOOP
        DELETE FROM onceward.post_tags
        WHERE tag IN (old_tag, normalize(old_tag))
            AND (is_published, published_at, post_id) = (OLD.is_published, OLD.published_at, OLD.id);
    END LOOP;
    INSERT INTO onceward.post_tags (tag, is_published, published_at, post_id)
    SELECT unnest(NEW.tags), NEW.is_published, NEW.published_at, NEW.id
    ON CONFLICT DO NOTHING;
    IF array_to_string(NEW.tags, ' ') IS NOT NORMALIZED THEN
        INSERT INTO onceward.post_tags (tag, is_published, published_at, post_id)
        SELECT normalize(unnest(NEW.tags)), NEW.is_published, NEW.published_at, NEW.id
        ON CONFLICT DO NOTHING;
    END IF;
    RETURN NULL;
END
$$;
