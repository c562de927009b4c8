import { timestampDate, timestampFromDate, timestampFromMs } from "@bufbuild/protobuf/wkt";
import { footnote } from "@mdit/plugin-footnote";
import { type Context, Hono } from "hono";
import { raw } from "hono/html";
import MarkdownIt from "markdown-it";
import { type Post, type PostCount, PostGrouping, PostOrder } from "./gen/onceward/v1/blog_pb.js";
import { blog, call, shop } from "./onceward.js";
import { Page } from "./page.js";
import { ProductCard } from "./shop.js";

// It shows any HTML in a post as text, and makes no link to a `javascript:` address.
const markdown = new MarkdownIt({ html: false }).use(footnote);
const days = new Intl.DateTimeFormat("en", { dateStyle: "long", timeZone: "UTC" });
const monthNames = new Intl.DateTimeFormat("en", { month: "long", timeZone: "UTC" });

export const postPath = (post: Post) => `/posts/${encodeURIComponent(post.slug)}`;
const tagPath = (tag: string) => `/tags/${encodeURIComponent(tag)}`;
const authorPath = (id: string) => `/authors/${encodeURIComponent(id)}`;
const countBy = async (by: PostGrouping) =>
  (await call(blog.countPosts, { by, pageSize: 1000 })).counts;
const paging = (c: Context) => ({ pageSize: 10, pageToken: c.req.query("page") });

export const blogRoutes = new Hono();

blogRoutes.get("/", async (c) => {
  const [page, tags, authors, { products }] = await Promise.all([
    call(blog.listPosts, paging(c)),
    countBy(PostGrouping.TAG),
    countBy(PostGrouping.AUTHOR),
    call(shop.listProducts, { pageSize: 1 }),
  ]);
  return c.html(
    <Page>
      <div class="columns">
        <Posts {...page} />
        <aside>
          {products.map((product) => (
            <ProductCard product={product} />
          ))}
          <MostUsed label="Tags" counts={tags} path={tagPath} />
          <MostUsed label="Authors" counts={authors} path={authorPath} />
        </aside>
      </div>
    </Page>,
  );
});

blogRoutes.get("/posts/:slug{.+}", async (c) => {
  const slug = c.req.param("slug");
  const post = await call(blog.getPost, { by: { case: "slug", value: slug } });
  // A former slug finds the post too.
  if (post.slug !== slug) return c.redirect(postPath(post), 301);

  const neighbour = async (order: PostOrder) =>
    (await call(blog.listPosts, { afterPostId: post.id, order, pageSize: 1 })).posts[0];
  const [older, newer] = await Promise.all([PostOrder.NEWEST, PostOrder.OLDEST].map(neighbour));
  return c.html(
    <Page title={post.title}>
      <Byline post={post} />
      <article class="content">{raw(markdown.render(post.content))}</article>
      <nav class="more">
        {older && (
          <a rel="prev" href={postPath(older)}>
            ← {older.title}
          </a>
        )}
        {newer && (
          <a rel="next" href={postPath(newer)}>
            {newer.title} →
          </a>
        )}
      </nav>
    </Page>,
  );
});

blogRoutes.get("/search", async (c) => {
  const query = c.req.query("q")?.trim();
  if (!query) return c.redirect("/");
  const { results, nextPageToken } = await call(blog.searchPosts, { query, ...paging(c) });
  const posts = results.flatMap(({ post, snippet }) => (post ? { ...post, summary: snippet } : []));
  return c.html(
    <Page title={`Search: ${query}`} query={query}>
      <Posts posts={posts} nextPageToken={nextPageToken} parameters={{ q: query }} />
    </Page>,
  );
});

blogRoutes.get("/tags/:tag{.+}", async (c) => {
  const tag = c.req.param("tag");
  const page = await call(blog.listPosts, {
    filter: { by: { case: "tag", value: tag } },
    ...paging(c),
  });
  return c.html(
    <Page title={`Tagged ${tag}`}>
      <Posts {...page} />
    </Page>,
  );
});

blogRoutes.get("/authors/:id{.+}", async (c) => {
  const id = c.req.param("id");
  const page = await call(blog.listPosts, {
    filter: { by: { case: "authorId", value: id } },
    ...paging(c),
  });
  return c.html(
    <Page title={`Posts by ${id}`}>
      <Posts {...page} />
    </Page>,
  );
});

blogRoutes.get("/archive", async (c) => {
  const years = Map.groupBy(await countBy(PostGrouping.MONTH), ({ value }) => value.slice(0, 4));
  return c.html(
    <Page title="Archive">
      {[...years].toReversed().map(([year, counts]) => (
        <nav class="months">
          <h2>{year}</h2>
          {counts.map(({ value, count }) => (
            <a href={`/archive/${value}`}>
              {monthNames.format(new Date(value))} <small>{String(count)}</small>
            </a>
          ))}
        </nav>
      ))}
    </Page>,
  );
});

blogRoutes.get("/archive/:month{[12]\\d{3}-\\d{2}}", async (c) => {
  const start = new Date(c.req.param("month"));
  if (isNaN(start.getTime())) return c.notFound();
  const end = Date.UTC(start.getUTCFullYear(), start.getUTCMonth() + 1);
  const filter = { startTime: timestampFromDate(start), endTime: timestampFromMs(end) };
  const page = await call(blog.listPosts, { filter, ...paging(c) });
  return c.html(
    <Page title={`${monthNames.format(start)} ${start.getUTCFullYear()}`}>
      <Posts {...page} />
    </Page>,
  );
});

function Posts(props: { posts: Post[]; nextPageToken: string; parameters?: { q: string } }) {
  const next = new URLSearchParams({ ...props.parameters, page: props.nextPageToken });
  return (
    <section class="posts">
      {props.posts.length === 0 && <p>No posts here.</p>}
      {props.posts.map((post) => (
        <article>
          <h2>
            <a href={postPath(post)}>{post.title}</a>
          </h2>
          <Byline post={post} />
          {post.summary && <p>{post.summary}</p>}
        </article>
      ))}
      <nav class="more">
        {props.nextPageToken && (
          <a rel="next" href={`?${next}`}>
            More posts →
          </a>
        )}
      </nav>
    </section>
  );
}

function MostUsed(props: { label: string; counts: PostCount[]; path: (value: string) => string }) {
  const top = props.counts.toSorted((a, b) => Number(b.count - a.count)).slice(0, 15);
  if (top.length === 0) return null;
  return (
    <nav class="counts" aria-label={props.label}>
      <h3>{props.label}</h3>
      {top.map(({ value, count }) => (
        <a href={props.path(value)}>
          {value} <small>{String(count)}</small>
        </a>
      ))}
    </nav>
  );
}

function Byline({ post }: { post: Post }) {
  return (
    <p class="byline">
      {post.publishTime && <time>{days.format(timestampDate(post.publishTime))}</time>}
      {post.byline && <span>{post.byline}</span>}
      {post.tags.map((tag) => (
        <a href={tagPath(tag)}>{tag}</a>
      ))}
    </p>
  );
}
