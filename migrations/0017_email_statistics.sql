-- An index on an expression has statistics of its own, which would keep erased addresses.
ALTER INDEX onceward.orders_by_email ALTER 1 SET STATISTICS 0;
