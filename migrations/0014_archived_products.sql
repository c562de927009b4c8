-- Orders change in a migration of their own. Requests lock the two tables in either order, so a
-- transaction that held one while it waited for the other could deadlock with them.
ALTER TABLE onceward.products
    ADD COLUMN archived boolean NOT NULL DEFAULT false,
    ADD COLUMN description text NOT NULL DEFAULT '',
    -- An encoded google.protobuf.Struct.
    ADD COLUMN extra bytea NOT NULL DEFAULT '';

CREATE FUNCTION onceward.refuse_old_shop() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'only newer servers know %: upgrade this server', TG_ARGV[0];
END
$$;

-- 0.1.0 would sell an archived product.
CREATE TRIGGER refuse_old_sale AFTER UPDATE ON onceward.products FOR EACH ROW
WHEN (OLD.archived AND NEW.reserved > OLD.reserved)
EXECUTE FUNCTION onceward.refuse_old_shop('that this product is archived');
