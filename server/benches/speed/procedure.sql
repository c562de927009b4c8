-- The whole of CreateOrder in one call. Like Onceward, it writes the key, the stock, the order and
-- its event. Its response is the order's lines as text, which is about as long as the encoded order.
CREATE FUNCTION public.place_order(
    name_of_key text, request bytea, new_id uuid, customer text, skus text[], quantities bigint[]
) RETURNS bytea
LANGUAGE plpgsql
AS $$
DECLARE
    priced jsonb;
    amount bigint;
    paid_in text;
    response bytea;
BEGIN
    INSERT INTO onceward_idempotency.keys (caller, key, method, fingerprint, finish_time)
    VALUES ('procedure', name_of_key, 'CreateOrder', request, now()) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        SELECT body INTO STRICT response FROM onceward_idempotency.keys
        WHERE caller = 'procedure' AND key = name_of_key AND fingerprint = request;
        RETURN response;
    END IF;

    WITH sold AS (
        UPDATE onceward.products
        SET available = available - quantities[array_position(skus, sku)],
            reserved = reserved + quantities[array_position(skus, sku)]
        WHERE sku = ANY(ARRAY(
            SELECT sku FROM onceward.products WHERE sku = ANY(skus) ORDER BY sku FOR NO KEY UPDATE
        ))
        RETURNING sku, name, currency, price, quantities[array_position(skus, sku)] AS quantity
    )
    SELECT jsonb_agg(jsonb_build_object(
            'sku', sku, 'name', name, 'quantity', quantity, 'unit_price', price
        )), sum(price * quantity), min(currency)
    INTO priced, amount, paid_in FROM sold;

    response := convert_to(priced::text, 'UTF8');
    INSERT INTO onceward.orders (id, customer_id, lines, total, currency, create_time, expire_time)
    VALUES (new_id, customer, priced, amount, paid_in, now(), now() + interval '30 minutes');
    INSERT INTO onceward.outbox (id, destination, type, resource)
    VALUES (new_id, 'webhook', 'order.created', response);
    UPDATE onceward_idempotency.keys SET code = 0, body = response
    WHERE caller = 'procedure' AND key = name_of_key;
    RETURN response;
END
$$;
