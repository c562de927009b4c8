-- Tokens that have been replaced, and work until their grace period ends.
CREATE TABLE onceward.former_tokens (
    client_id bigint NOT NULL,
    expire_time timestamptz NOT NULL,
    token_hash bytea NOT NULL,
    -- A row counts only while this is its client's token_hash. So a rotation by 0.1.0, which does
    -- not know this table, still ends every earlier token.
    successor_hash bytea NOT NULL,
    PRIMARY KEY (client_id, token_hash)
);
