-- Where events go. Replicas that can deliver to a destination keep it active; every replica queues
-- for every active one, so that a replica without the settings loses nothing.
CREATE TABLE onceward.destinations (
    name text COLLATE "C" PRIMARY KEY,
    active_until timestamptz NOT NULL
);

-- One row for each event and destination, until it has been delivered.
CREATE TABLE onceward.outbox (
    -- The event's id: a UUIDv7 of its time.
    id uuid NOT NULL,
    -- When delivery began to be tried, by the write or by an operator's retry.
    queue_time timestamptz NOT NULL DEFAULT now(),
    -- When a worker may next take it. Null for a dead letter.
    due_time timestamptz DEFAULT now(),
    failures integer NOT NULL DEFAULT 0,
    destination text COLLATE "C" NOT NULL,
    type text NOT NULL,
    -- An encoded onceward.v1.Post or onceward.v1.Order.
    resource bytea NOT NULL,
    traceparent text,
    last_error text,
    PRIMARY KEY (id, destination)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- Serves the delivery workers.
CREATE INDEX outbox_by_due_time ON onceward.outbox (destination, due_time);
