-- no-transaction
-- Serves the listing that leaves out archived products.
CREATE INDEX CONCURRENTLY IF NOT EXISTS products_on_sale
ON onceward.products (sku) WHERE NOT archived;
