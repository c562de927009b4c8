-- Every table but the posts, each with one value far more common than the rest, and with most of
-- its rows of no interest to the worker that searches it.
INSERT INTO onceward.products (sku, name, price, currency, archived)
SELECT 'sku-' || n, 'Product', 100, 'USD', n % 10 > 0 FROM generate_series(1, 2000) AS n;

INSERT INTO onceward.orders
    (id, create_time, expire_time, total, state, customer_id, currency, lines, email)
SELECT lpad(to_hex(n), 32, '0')::uuid, now(), now() + (n - 4900) * interval '1 minute', 100,
    CASE WHEN n % 50 = 1 THEN 1 ELSE 4 END,
    CASE WHEN n % 10 = 0 THEN 'customer-' || n ELSE 'regular' END, 'USD', '[]',
    CASE WHEN n % 10 = 0 THEN n || '@example.com' ELSE 'Regular@example.com' END
FROM generate_series(1, 5000) AS n;

INSERT INTO onceward.outbox (id, due_time, destination, type, resource)
SELECT lpad(to_hex(n), 32, '0')::uuid, now() + (n - 50) * interval '1 second',
    CASE WHEN n % 20 = 0 THEN 'email' ELSE 'webhook' END, 'order.created', ''
FROM generate_series(1, 2000) AS n;

INSERT INTO onceward_idempotency.keys (caller, key, finish_time)
SELECT 'caller', n, now() - n * interval '5 minutes' FROM generate_series(1, 2100) AS n;

INSERT INTO onceward_idempotency.leases (caller, key, id, due_time, realm, method, request, progress)
SELECT 'caller', n, gen_random_uuid(), now() + (n - 50) * interval '1 second', '', 'Pay', '', ''
FROM generate_series(1, 2000) AS n;

INSERT INTO onceward_sandbox.answers (key, request_hash, status, body, create_time)
SELECT n, '', 200, '{}', now() - n * interval '1 minute' FROM generate_series(1, 1500) AS n;

INSERT INTO onceward_sandbox.sandbox_events (id, body, due_time)
SELECT n, '{}', now() - n * interval '1 second' FROM generate_series(1, 1500) AS n;

-- Edits fill the tables of revisions, former slugs and co-authors.
UPDATE onceward.posts SET version = 2, slug = slug || '-2',
    coauthor_ids = ARRAY[CASE WHEN slug < '8' THEN 'a-team' ELSE 'guest-' || left(slug, 3) END];
INSERT INTO onceward.post_revisions
SELECT gen_random_uuid(), 1, 0, now(), now(), NULL, now() - n * interval '1 minute', true, false,
    false, n, '', '{}', 'Deleted', '', '', '', '{}', NULL, ''
FROM generate_series(1, 1500) AS n;

INSERT INTO onceward.post_search
SELECT id, published_at, 0, 2, is_published, false, '{}', to_tsvector('simple', title), NULL
FROM onceward.posts;
INSERT INTO onceward.post_counts (label, count)
SELECT 'author:' || author_id, count(*) FROM onceward.posts GROUP BY author_id
UNION ALL SELECT 'tag:' || tag, count(*) FROM onceward.post_tags GROUP BY tag;
