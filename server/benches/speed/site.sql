-- $1 posts of thirty words, with the rows that the triggers and the indexer would make. Every post
-- has `common`, half have `north` and the others `south`, one in twenty has `spare`, the oldest
-- tenth have `old`, and each `rare` with a number is in ten.
WITH posts AS (
    INSERT INTO onceward.posts (id, slug, title, content, author_id, tags, is_published, publish_time)
    SELECT lpad(to_hex(n + 1), 32, '0')::uuid, 'post-' || n, 'Post ' || n % 1000,
        concat_ws(' ', 'common', CASE n % 2 WHEN 0 THEN 'north' ELSE 'south' END,
            CASE WHEN n % 20 = 0 THEN 'spare' END, CASE WHEN n < $1 / 10 THEN 'old' END,
            'rare' || n % ($1 / 10),
            (SELECT string_agg('w' || abs(hashint8extended(n, k)) % (k * 40), ' ')
             FROM generate_series(1, 26) AS k)),
        'author-' || n % 1000, ARRAY['tag-' || n % 1000], true,
        timestamptz '2015-01-01' + n * interval '5 minutes'
    FROM generate_series(0, $1 - 1) AS n
    RETURNING *
), tags AS (
    INSERT INTO onceward.post_tags SELECT id, published_at, true, tags[1] FROM posts
), labelled AS (
    SELECT *, ARRAY[
        'author:' || author_id, 'tag:' || tags[1],
        'month:' || to_char(published_at AT TIME ZONE 'UTC', 'YYYY-MM')
    ] AS labels
    FROM posts
), counts AS (
    INSERT INTO onceward.post_counts (label, count) SELECT unnest(labels), count(*) FROM labelled GROUP BY 1
)
INSERT INTO onceward.post_search
SELECT id, published_at, length(content), 2, true, false, labels,
    to_tsvector('simple', title || ' ' || content) || array_to_tsvector(labels[:2]), NULL
FROM labelled
