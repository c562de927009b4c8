CREATE TABLE onceward.products (
    price bigint NOT NULL CHECK (price >= 0),
    available bigint NOT NULL DEFAULT 0 CONSTRAINT never_oversold CHECK (available >= 0),
    reserved bigint NOT NULL DEFAULT 0 CHECK (reserved >= 0),
    sku text COLLATE "C" PRIMARY KEY,
    name text NOT NULL,
    currency text NOT NULL
) WITH (fillfactor = 40); -- Room for stock updates to stay on their page and leave the index alone.

-- An order is one row. Its lines never change and are never searched, so they are part of it.
CREATE TABLE onceward.orders (
    -- A UUIDv7 of create_time, so that the order of ids is the order of listings.
    id uuid PRIMARY KEY,
    create_time timestamptz NOT NULL,
    expire_time timestamptz NOT NULL,
    version bigint NOT NULL DEFAULT 1,
    total bigint NOT NULL,
    -- The encoded size of the order when it was placed, by which a page ends early.
    size integer NOT NULL DEFAULT 0,
    -- A number of the enum onceward.v1.OrderState. 1 is PENDING_PAYMENT.
    state smallint NOT NULL DEFAULT 1,
    customer_id text COLLATE "C" NOT NULL,
    currency text NOT NULL,
    email text NOT NULL DEFAULT '',
    payment_id text NOT NULL DEFAULT '',
    -- [{"sku", "name", "quantity", "unit_price"}]
    lines jsonb NOT NULL,
    -- An object of strings, or null if empty.
    metadata jsonb,
    -- [{"id", "amount", "state"}], with a number of the enum onceward.v1.RefundState.
    refunds jsonb NOT NULL DEFAULT '[]'
);

-- Serves the customer filter.
CREATE INDEX orders_by_customer ON onceward.orders (customer_id, id);
-- Serves the state filter.
CREATE INDEX orders_by_state ON onceward.orders (state, id);
-- Serves the worker that expires unpaid orders.
CREATE INDEX orders_to_expire ON onceward.orders (expire_time) WHERE state = 1;

-- If the planner learns that one value is common, it walks the primary key and filters. That plan
-- reads the whole table for a rare value.
ALTER TABLE onceward.orders ALTER customer_id SET STATISTICS 0, ALTER state SET STATISTICS 0;
