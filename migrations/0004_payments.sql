-- The sandbox's books. They stay empty unless a server pays through the sandbox. Being in the
-- database, they survive a crash and are the same for every replica.
CREATE SCHEMA onceward_sandbox;

CREATE TABLE onceward_sandbox.intents (
    id text PRIMARY KEY,
    client_secret text NOT NULL,
    amount bigint NOT NULL,
    currency text NOT NULL,
    metadata jsonb NOT NULL,
    status text NOT NULL,
    last_payment_error jsonb,
    refunded bigint NOT NULL DEFAULT 0 CHECK (refunded BETWEEN 0 AND amount)
);

CREATE TABLE onceward_sandbox.refunds (
    intent_id text NOT NULL,
    -- Sorts by time, so that the primary key lists an intent's refunds in order.
    id text COLLATE "C" NOT NULL,
    amount bigint NOT NULL,
    metadata jsonb NOT NULL,
    PRIMARY KEY (intent_id, id)
);

-- The first answer given under each Idempotency-Key.
CREATE TABLE onceward_sandbox.answers (
    key text PRIMARY KEY,
    request_hash bytea NOT NULL,
    status smallint NOT NULL,
    body json NOT NULL,
    create_time timestamptz NOT NULL DEFAULT now()
);

-- Finds the answers that have lapsed.
CREATE INDEX answers_by_age ON onceward_sandbox.answers (create_time);
