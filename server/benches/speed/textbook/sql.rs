//! The statements of the textbook's CreateOrder, which pgbench runs too.

pub const CLAIM: &str = "
    INSERT INTO onceward_idempotency.keys (caller, key, method, fingerprint, finish_time)
    VALUES ('textbook', $1, $2, $3, now()) ON CONFLICT DO NOTHING";

pub const FIND: &str = "
    SELECT fingerprint, body FROM onceward_idempotency.keys WHERE caller = 'textbook' AND key = $1";

pub const RECORD: &str = "
    UPDATE onceward_idempotency.keys SET code = 0, body = $2 WHERE caller = 'textbook' AND key = $1";

/// Locks in one order, reserves and reads the prices, in one round trip.
pub const RESERVE: &str = "
    UPDATE onceward.products
    SET available = available - ($2::bigint[])[array_position($1::text[], sku)],
        reserved = reserved + ($2::bigint[])[array_position($1::text[], sku)]
    WHERE sku = ANY(ARRAY(
        SELECT sku FROM onceward.products WHERE sku = ANY($1::text[]) ORDER BY sku FOR NO KEY UPDATE
    ))
    RETURNING sku, name, currency, price";

pub const INSERT_ORDER: &str = "
    INSERT INTO onceward.orders (id, customer_id, lines, total, currency, create_time, expire_time)
    VALUES ($1, $2, $3, $4, $5, now(), now() + interval '30 minutes')";

pub const INSERT_EVENT: &str = "
    INSERT INTO onceward.outbox (id, destination, type, resource) VALUES ($1, 'webhook', $2, $3)";
