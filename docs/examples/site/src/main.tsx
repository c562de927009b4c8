import { ConnectError } from "@connectrpc/connect";
import { serve } from "@hono/node-server";
import { serveStatic } from "@hono/node-server/serve-static";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { csrf } from "hono/csrf";
import { HTTPException } from "hono/http-exception";
import { blogRoutes } from "./blog.js";
import { feed } from "./feed.js";
import { errorInfo } from "./onceward.js";
import { Page } from "./page.js";
import { shopRoutes } from "./shop.js";

const notFound = (c: Context) => c.html(<Page title="There is no such page" />, 404);

const app = new Hono()
  .use(csrf(), bodyLimit({ maxSize: 16 * 1024 }))
  .route("/", blogRoutes)
  .route("/", shopRoutes)
  .get("/feed.xml", feed)
  .get("/style.css", serveStatic({ root: "public" }))
  .notFound(notFound)
  .onError((error, c) => {
    if (error instanceof HTTPException) return error.getResponse();
    switch (errorInfo(error)?.reason) {
      case "NOT_FOUND":
        return notFound(c);
      case "INVALID_FIELD":
        return c.html(
          <Page title="That will not work">{ConnectError.from(error).rawMessage}</Page>,
          400,
        );
      default:
        console.error(error);
        return c.html(
          <Page title="Something went wrong">It is safe to reload this page.</Page>,
          503,
        );
    }
  });

serve({ fetch: app.fetch, hostname: "127.0.0.1", port: Number(process.env.PORT ?? 3000) }, (info) =>
  console.log(`Listening on http://127.0.0.1:${info.port}`),
);
