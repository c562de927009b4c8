import { type Context, Hono } from "hono";
import { type Money, OrderState, type Product } from "./gen/onceward/v1/orders_pb.js";
import { call, errorInfo, shop } from "./onceward.js";
import { Page } from "./page.js";

// The sandbox's cards. A real shop gets a payment method from Stripe's form.
const CARDS = {
  pm_card_visa: "A test card that pays",
  pm_card_chargeDeclined: "A test card that is declined",
};

export const shopRoutes = new Hono();

shopRoutes.get("/shop", async (c) => {
  const { products } = await call(shop.listProducts, { pageSize: 100 });
  return c.html(
    <Page title="Shop">
      <div class="products">
        {products.map((product) => (
          <ProductCard product={product} />
        ))}
      </div>
    </Page>,
  );
});

shopRoutes.get("/shop/:sku", (c) => showProduct(c, c.req.param("sku")));

shopRoutes.post("/shop/:sku", async (c) => {
  const sku = c.req.param("sku");
  const form = Object.fromEntries(new URLSearchParams(await c.req.text()));
  const { checkout = "", price = "", currency, email, card = "" } = form;
  if (!/^[\w-]{36}$/.test(checkout) || !/^\d{1,18}$/.test(price) || !Object.hasOwn(CARDS, card)) {
    return showProduct(c, sku, "The form was incomplete.");
  }
  // The keys come from the form, so sending it twice, as a double click does, makes one order.
  const expectedTotal = { currencyCode: currency, minorUnits: BigInt(price) };
  const request = { customerId: email, email, lines: [{ sku, quantity: 1 }], expectedTotal };
  try {
    const { id: orderId } = await call(shop.createOrder, request, `order-${checkout}`);
    try {
      await call(shop.payOrder, { orderId, paymentMethod: card }, `pay-${checkout}`);
    } catch (error) {
      // The next try is a new order, so this one gives its stock back.
      if (errorInfo(error)?.reason === "PAYMENT_DECLINED") {
        await call(shop.cancelOrder, { orderId }, `cancel-${checkout}`);
      }
      throw error;
    }
    return c.redirect(`/orders/${orderId}`, 303);
  } catch (error) {
    // Only a refusal earns a new form. After any other error, a reload repeats the same keys.
    const notice = explainRefusal(error);
    if (!notice) throw error;
    return showProduct(c, sku, notice);
  }
});

function explainRefusal(error: unknown): string | undefined {
  const info = errorInfo(error);
  switch (info?.reason) {
    case "OUT_OF_STOCK":
    case "PRODUCT_ARCHIVED":
      return "Sorry, that is no longer for sale.";
    case "TOTAL_CHANGED": {
      const { currency_code: currencyCode = "", total = "" } = info.metadata;
      return `The price is now ${format({ currencyCode, minorUnits: BigInt(total) })}.`;
    }
    case "PAYMENT_DECLINED":
      return "The card was declined, and nothing was charged.";
    case "IDEMPOTENCY_KEY_REUSED":
      return "That form has been sent before. Buying again makes another order.";
  }
}

// Anyone who has an order's link may see it, so the page shows nothing about the buyer.
shopRoutes.get("/orders/:id", async (c) => {
  const order = await call(shop.getOrder, { id: c.req.param("id") });
  return c.html(
    <Page title="Your order">
      <div class="card">
        <p class="state">{OrderState[order.state].toLowerCase().replace("_", " ")}</p>
        {order.lines.map((line) => (
          <h2>
            {line.quantity} × {line.name}
          </h2>
        ))}
        <p class="price">{format(order.total)}</p>
        <small>Order {order.id}</small>
      </div>
    </Page>,
  );
});

async function showProduct(c: Context, sku: string, notice?: string) {
  const product = await call(shop.getProduct, { sku });
  const canBuy = product.available > 0 && !product.archived;
  // A shared cache would give two buyers the same keys.
  c.header("cache-control", "private, no-cache");
  return c.html(
    <Page title={product.name}>
      {notice && <p role="alert">{notice}</p>}
      <p>{product.description}</p>
      <form class="card" method="post">
        <input type="hidden" name="checkout" value={crypto.randomUUID()} />
        <input type="hidden" name="price" value={String(product.price?.minorUnits)} />
        <input type="hidden" name="currency" value={product.price?.currencyCode} />
        <label>
          Email <input type="email" name="email" required />
        </label>
        <label>
          Card
          <select name="card">
            {Object.entries(CARDS).map(([id, name]) => (
              <option value={id}>{name}</option>
            ))}
          </select>
        </label>
        <button disabled={!canBuy}>
          {canBuy ? `Buy for ${format(product.price)}` : "Sold out"}
        </button>
      </form>
    </Page>,
    notice ? 409 : 200,
  );
}

export function ProductCard({ product }: { product: Product }) {
  return (
    <div class="card">
      <h2>{product.name}</h2>
      {product.description && <p>{product.description}</p>}
      <a class="button" href={`/shop/${encodeURIComponent(product.sku)}`}>
        Buy for {format(product.price)}
      </a>
    </div>
  );
}

function format(money?: Pick<Money, "currencyCode" | "minorUnits">): string {
  if (!money) return "";
  const currency = new Intl.NumberFormat("en", { style: "currency", currency: money.currencyCode });
  const digits = currency.resolvedOptions().maximumFractionDigits ?? 2;
  return currency.format(Number(money.minorUnits) / 10 ** digits);
}
