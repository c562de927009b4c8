import assert from "node:assert/strict";
import { EventEmitter, once } from "node:events";
import { afterEach, mock, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { timestampFromDate } from "@bufbuild/protobuf/wkt";
import { OrderState } from "../src/gen/onceward/v1/orders_pb.js";
import { blog, network, page, shop } from "./rig.js";

const MARKUP = `<img src=x onerror="document.title='run'"> & </title><script>alert(1)</script>`;
const TAG = "<b>a/b?</b>";

const publish = (day: string, post: { title: string; [field: string]: unknown }) =>
  blog.createPost({
    post: { published: true, publishTime: timestampFromDate(new Date(day)), ...post },
  });

for (let day = 10; day <= 20; day++) {
  await publish(`2024-01-${day}`, {
    title: `Day ${day}`,
    content: "Some **green** tea.[^1]\n\n[^1]: Sencha.",
    authorId: "ana",
    tags: ["diary"],
  });
}
await publish("2024-02-01", {
  slug: "2024/100% <odd>?",
  title: `Oolong ${MARKUP}`,
  summary: `${MARKUP}\u0001`,
  byline: MARKUP,
  authorId: "bo",
  coauthorIds: ["ana"],
  tags: [TAG],
  content: `${MARKUP}\n\n[Click](javascript:alert(1))[^<b>]\n\n[^<b>]: ${MARKUP}`,
});
await blog.createPost({ post: { title: "Secret oolong" } });

afterEach(() => {
  network.passes = () => true;
});

const titles = () => page.locator(".posts h2").allTextContents();
const heading = () => page.locator("h1").textContent();

async function follow(name: string | RegExp) {
  await page.getByRole("link", { name }).first().click();
  await page.waitForLoadState();
}

/** Search and counts trail writes by a moment. */
async function reloadUntil(selector: string, count: number) {
  const deadline = Date.now() + 60_000;
  while ((await page.locator(selector).count()) !== count) {
    assert.ok(Date.now() < deadline, `there never were ${count} of ${selector}`);
    await sleep(100);
    await page.reload();
  }
}

async function openProduct(sku: string, stock: bigint) {
  await shop.upsertProduct({
    product: { sku, name: sku, price: { currencyCode: "USD", minorUnits: 1250n } },
  });
  await shop.adjustStock({ sku, delta: stock });
  await page.goto(`/shop/${sku}`);
  await page.getByLabel("Email").fill(`${sku}@example.com`);
  return page.getByRole("button", { name: "Buy for $12.50" });
}

async function statesOfOrders(sku: string) {
  const { orders } = await shop.listOrders({
    by: { case: "customerId", value: `${sku}@example.com` },
  });
  return orders.map((order) => order.state);
}

test("the home page leads through every post, and a post to its neighbours", async () => {
  await page.goto("/");
  assert.equal((await titles()).length, 10);
  await follow("More posts");
  assert.deepEqual(await titles(), ["Day 11", "Day 10"]);

  await follow("Day 11");
  assert.equal(await page.locator(".content strong").textContent(), "green");
  assert.match(await page.locator(".footnotes").innerText(), /Sencha/);
  assert.deepEqual(await page.locator(".more a").allTextContents(), ["← Day 10", "Day 12 →"]);
});

test("search, tags and the archive find visible posts", async () => {
  await page.getByRole("searchbox").fill("oolong");
  await page.keyboard.press("Enter");
  await page.waitForURL("/search?q=oolong");
  await reloadUntil(".posts article", 1);
  await follow(TAG);
  assert.deepEqual(await titles(), [`Oolong ${MARKUP}`]);

  await follow("Archive");
  await reloadUntil(".months a", 2);
  await follow("January 11");
  assert.equal((await titles())[0], "Day 20");
});

test("a post's text stays text, on every page and in the feed", async () => {
  await page.goto("/");
  await follow(/^Oolong/);
  assert.equal(await heading(), `Oolong ${MARKUP}`);
  for (const path of [
    page.url(),
    "/",
    "/search?q=oolong",
    `/search?q=${encodeURIComponent(`">${MARKUP}`)}`,
  ]) {
    assert.equal((await page.goto(path))?.status(), 200);
    assert.equal(await page.locator("img, script, b, [href^=javascript]").count(), 0, path);
  }

  const feed = await (await page.request.get("/feed.xml")).text();
  const entries = await page.evaluate((text) => {
    const found = new DOMParser()
      .parseFromString(text, "text/xml")
      .querySelectorAll("entry > title, parsererror");
    return Array.from(found, (element) => element.textContent);
  }, feed);
  assert.deepEqual([entries.length, entries[0]], [12, `Oolong ${MARKUP}`]);
});

test("the home page lists tags and authors by their number of posts, co-authored ones too", async () => {
  await page.goto("/");
  await reloadUntil(".counts a", 4);
  const counts = await page.locator(".counts a").allTextContents();
  assert.deepEqual(counts, ["diary 11", `${TAG} 1`, "ana 12", "bo 1"]);
  await follow("ana 12");
  assert.deepEqual((await titles()).slice(0, 2), [`Oolong ${MARKUP}`, "Day 20"]);
});

test("a renamed post's old link leads to its new one", async () => {
  const { id } = await blog.getPost({ by: { case: "slug", value: "day-15" } });
  await blog.updatePost({ post: { id, slug: "fifteenth" }, updateMask: { paths: ["slug"] } });
  await page.goto("/posts/day-15");
  assert.deepEqual([new URL(page.url()).pathname, await heading()], ["/posts/fifteenth", "Day 15"]);
});

test("each page takes a fixed number of calls", async () => {
  const expected = {
    "/": 4,
    "/posts/day-12": 3,
    "/search?q=tea": 1,
    "/tags/diary": 1,
    "/authors/ana": 1,
    "/archive": 1,
    "/archive/2024-01": 1,
    "/feed.xml": 1,
    "/shop": 1,
  };
  for (const [path, count] of Object.entries(expected)) {
    const calls = mock.fn(() => true);
    network.passes = calls;
    assert.equal((await page.request.get(path)).status(), 200, path);
    assert.equal(calls.mock.callCount(), count, path);
  }
});

test("a draft is not found, and a damaged link is a bad request", async () => {
  assert.equal((await page.goto("/posts/secret-oolong"))?.status(), 404);
  assert.equal((await page.goto("/archive/2024-13"))?.status(), 404);
  assert.equal((await page.goto("/?page=damaged"))?.status(), 400);
});

test(
  "a double click sends the form twice and makes one paid order",
  { timeout: 60_000 },
  async () => {
    const box = await (await openProduct("teapot", 5n)).boundingBox();
    assert.ok(box);
    // The first answer is held until the second click has reached the server too.
    const orders = new EventEmitter();
    const first = once(orders, "placed");
    const second = first.then(() => once(orders, "placed"));
    network.passes = async ({ url }) => {
      if (url?.endsWith("/CreateOrder") && orders.emit("placed")) await second;
      return true;
    };
    await page.mouse.click(box.x + 5, box.y + 5);
    await first;
    await page.mouse.click(box.x + 5, box.y + 5, { clickCount: 1 });

    assert.equal(await page.locator(".state").textContent(), "paid");
    assert.deepEqual(await statesOfOrders("teapot"), [OrderState.PAID]);
  },
);

test("lost answers are retried, and there is still one paid order", async () => {
  const buy = await openProduct("cup", 5n);
  const lost = new Set<string | undefined>();
  network.passes = ({ method, url }) => method === "GET" || lost.has(url) || !lost.add(url);
  await buy.click();

  assert.equal(await page.locator(".state").textContent(), "paid");
  assert.equal(lost.size, 2);
  assert.deepEqual(await statesOfOrders("cup"), [OrderState.PAID]);
});

test("a declined card, a sold-out product and a new price are explained", async () => {
  const buy = await openProduct("kettle", 1n);
  await page.getByLabel("Card").selectOption("pm_card_chargeDeclined");
  await buy.click();
  await page.getByRole("alert").getByText("declined").waitFor();

  await shop.adjustStock({ sku: "kettle", delta: -1n });
  await page.getByLabel("Email").fill("kettle@example.com");
  await buy.click();
  await page.getByRole("alert").getByText("no longer for sale").waitFor();
  assert.deepEqual(await statesOfOrders("kettle"), [OrderState.CANCELLED]);

  await openProduct("tray", 1n);
  await shop.upsertProduct({
    product: { sku: "tray", name: "tray", price: { currencyCode: "JPY", minorUnits: 900n } },
  });
  await buy.click();
  await page.getByRole("alert").getByText("The price is now ¥900.").waitFor();
});

test("the stock client reads a stream, and its error", async () => {
  const count = async (resumeToken: string) => {
    let posts = 0;
    for await (const batch of blog.streamPosts({ resumeToken })) posts += batch.posts.length;
    return posts;
  };
  assert.equal(await count(""), 12);
  await assert.rejects(count("damaged"), /\[invalid_argument\] resume_token is damaged/);
});
