import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import type { Context } from "hono";
import { html as xml } from "hono/html";
import { postPath } from "./blog.js";
import { blog, call } from "./onceward.js";
import { SITE_NAME } from "./page.js";

const iso = (time?: Timestamp) => (time ? timestampDate(time) : new Date()).toISOString();

/** The newest posts, in Atom. The template escapes each value. */
export async function feed(c: Context) {
  const { origin } = new URL(c.req.url);
  const { posts } = await call(blog.listPosts, { pageSize: 20 });
  const entries = posts.map(
    (post) => xml`
  <entry>
    <id>urn:uuid:${post.id}</id>
    <title>${post.title}</title>
    <link href="${origin + postPath(post)}"/>
    <author><name>${post.byline || SITE_NAME}</name></author>
    <published>${iso(post.publishTime)}</published>
    <updated>${iso(post.updateTime)}</updated>
    <summary>${post.summary}</summary>
  </entry>`,
  );
  const text = await xml`<?xml version="1.0" encoding="utf-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <id>${origin}/</id>
  <title>${SITE_NAME}</title>
  <link rel="self" href="${origin}/feed.xml"/>
  <updated>${iso()}</updated>${entries}
</feed>`;
  // XML has no way to write most control characters, even escaped.
  const printable = text.replace(/[^\t\n\x20-\ufffd]/g, "");
  return c.body(printable, 200, { "content-type": "application/atom+xml" });
}
