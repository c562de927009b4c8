-- The services that may call the API. A revoked client keeps its row: ids own idempotency keys,
-- so they are never reused.
CREATE TABLE onceward.clients (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    scopes text[] NOT NULL,
    -- SHA-256. A token is 256 random bits, so it needs no salt and no slow hash.
    token_hash bytea NOT NULL,
    create_time timestamptz NOT NULL DEFAULT now(),
    revoke_time timestamptz
);

-- A rule: among the clients that are not revoked, a name means one.
CREATE UNIQUE INDEX clients_by_name ON onceward.clients (name) WHERE revoke_time IS NULL;
