// What every page has. JSX escapes each value, so a post's text stays text.

import { raw } from "hono/html";
import type { Child } from "hono/jsx";

export const SITE_NAME = "Second Steep";

export function Page(props: { title?: string; query?: string; children?: Child }) {
  return (
    <>
      {raw("<!doctype html>")}
      <html lang="en">
        <head>
          <meta charset="utf-8" />
          <meta name="viewport" content="width=device-width, initial-scale=1" />
          <title>{props.title ? `${props.title} · ${SITE_NAME}` : SITE_NAME}</title>
          <link rel="stylesheet" href="/style.css" />
          <link rel="alternate" type="application/atom+xml" href="/feed.xml" />
        </head>
        <body>
          <header>
            <a class="name" href="/">
              {SITE_NAME}
            </a>
            <nav>
              <a href="/archive">Archive</a>
              <a href="/shop">Shop</a>
              <a href="/feed.xml">Feed</a>
            </nav>
            <form action="/search" role="search">
              <input
                type="search"
                name="q"
                value={props.query}
                placeholder="Search"
                aria-label="Search"
                required
              />
            </form>
          </header>
          <main>
            {props.title && <h1>{props.title}</h1>}
            {props.children}
          </main>
        </body>
      </html>
    </>
  );
}
