-- Posts $1 to $2 of a blog that has $3, of which $4 percent are drafts: the newest ones if $5, and
-- otherwise any. One author wrote half of them. They span ten years, and the newest $6 percent lie
-- in the future. Neighbours in time are far apart in the table, as edits and views leave them.
INSERT INTO onceward.posts (
    id, slug, title, author_id, tags, is_published, is_featured, is_unannounced, create_time,
    publish_time
)
SELECT
    lpad(to_hex(n), 32, '0')::uuid,
    md5(n::text),
    'Post ' || n,
    CASE WHEN author % 2 = 0 THEN 'prolific' ELSE 'author-' || author % 10000 END,
    ARRAY[CASE WHEN tag % 2 = 0 THEN 'popular' ELSE 'tag-' || tag % 1000 END],
    published,
    featured % 5 = 0,
    published AND time > now(),
    time,
    time
FROM generate_series($1::bigint, $2::bigint) AS n,
LATERAL (
    SELECT
        100 * (n / $3::bigint + (n * 7919 % $3)::float8 / $3) AS percentile,
        abs(hashint8extended(n, 1)) AS author,
        abs(hashint8extended(n, 2)) AS tag,
        abs(hashint8extended(n, 3)) AS featured,
        abs(hashint8extended(n, 4)) AS state
    OFFSET 0
) AS draw,
LATERAL (
    SELECT
        CASE WHEN $5::boolean THEN percentile ELSE state % 100 END < 100 - $4::integer AS published,
        now() + (percentile - 100 + $6::integer) * interval '876 hours' AS time
    OFFSET 0
) AS post
