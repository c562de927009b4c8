-- Indexes the composed form of the tags that are already stored. Writes go on during the scan. Only
-- the few posts that it finds are locked, so that none of them changes before its entries commit.
INSERT INTO onceward.post_tags (tag, is_published, published_at, post_id)
SELECT normalize(unnest(tags)), is_published, published_at, id
FROM (
    SELECT tags, is_published, published_at, id FROM onceward.posts
    WHERE id = ANY (ARRAY(SELECT post_id FROM onceward.post_tags WHERE tag IS NOT NORMALIZED))
    ORDER BY id FOR SHARE
) AS found
ON CONFLICT DO NOTHING;
