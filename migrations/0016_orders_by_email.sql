-- no-transaction
-- Serves the email filter.
CREATE INDEX CONCURRENTLY IF NOT EXISTS orders_by_email
ON onceward.orders (onceward.fold_case(email) COLLATE "C", id) WHERE email <> '';
