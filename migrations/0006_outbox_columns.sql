-- When a worker last set due_time. A time in the future shows that the database's clock has gone
-- back since, so that due_time is too late.
ALTER TABLE onceward.outbox ADD COLUMN schedule_time timestamptz;

-- Statistics would keep samples of erased messages. Setting the column's type to the one that it
-- has rewrites nothing, and drops those that were already taken.
ALTER TABLE onceward.outbox ALTER resource TYPE bytea, ALTER resource SET STATISTICS 0;

-- The SHA-256 of the webhook URL that last had this name. The URL itself may hold a secret.
ALTER TABLE onceward.destinations ADD COLUMN url_hash bytea;
