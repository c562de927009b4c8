-- More of the sandbox's books. Its older tables get no new columns, because a running 0.1.0 has
-- prepared statements that select all of theirs.

-- The intents that have a customer. Which one is not kept, so that nothing here needs erasing.
CREATE TABLE onceward_sandbox.customer_intents (
    intent_id text PRIMARY KEY
);

CREATE TABLE onceward_sandbox.failed_refunds (
    id text COLLATE "C" PRIMARY KEY
);

-- At most one for an intent.
CREATE TABLE onceward_sandbox.disputes (
    id text PRIMARY KEY,
    intent_id text NOT NULL,
    amount bigint NOT NULL,
    currency text NOT NULL,
    status text NOT NULL,
    create_time timestamptz NOT NULL DEFAULT now()
);

-- The events that no server has accepted yet.
CREATE TABLE onceward_sandbox.sandbox_events (
    id text PRIMARY KEY,
    body text NOT NULL,
    due_time timestamptz NOT NULL DEFAULT now()
);

-- Finds the events to send.
CREATE INDEX sandbox_events_by_due_time ON onceward_sandbox.sandbox_events (due_time);
