// A real server on a local database, the site in front of it, and a browser in front of that.

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { type IncomingMessage, createServer, request as forward } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { chromium } from "playwright-core";
import { BlogService } from "../src/gen/onceward/v1/blog_pb.js";
import { OrderService } from "../src/gen/onceward/v1/orders_pb.js";

const folder = mkdtempSync(join(tmpdir(), "onceward-site-"));
const isInherited = ([name]: [string, unknown]) =>
  !/^(DATABASE_URL|ONCEWARD_(?!POSTGRES_))/.test(name);
const env = {
  ...Object.fromEntries(Object.entries(process.env).filter(isInherited)),
  RUST_LOG: "warn",
};
const children: ChildProcess[] = [];
process.on("exit", () => children.forEach((child) => child.kill()));

/** Starts a program, and returns the URL that it listens on. */
async function start(program: string, args: string[], variables = {}): Promise<string> {
  const child = spawn(program, args, {
    env: { ...env, ...variables },
    stdio: ["ignore", "pipe", "inherit"],
  });
  children.push(child);
  for await (const line of createInterface(child.stdout)) {
    if (line.startsWith("Listening on ")) return line.replace("Listening on ", "");
  }
  throw new Error(`${program} exited`);
}

const server = await start("onceward", ["serve", "--listen", "127.0.0.1:0", "--data-dir", folder]);

// The owner's clients send binary messages, where the site sends JSON.
const transport = createConnectTransport({
  baseUrl: server,
  useBinaryFormat: true,
  interceptors: [
    (next) => (request) => {
      request.header.set(
        "authorization",
        `Bearer ${readFileSync(join(folder, "token"), "utf8").trim()}`,
      );
      request.header.set("idempotency-key", crypto.randomUUID());
      return next(request);
    },
  ],
});
export const blog = createClient(BlogService, transport);
export const shop = createClient(OrderService, transport);

/** Stands between the site and the server. A test decides when, and whether, each answer passes. */
export const network = {
  passes: (request: IncomingMessage): boolean | Promise<boolean> => Boolean(request),
};
const proxy = createServer((request, response) => {
  const { method, headers, url = "" } = request;
  const relay = async (answer: IncomingMessage) => {
    if (await network.passes(request))
      answer.pipe(response.writeHead(answer.statusCode ?? 502, answer.headers));
    else response.destroy();
  };
  request.pipe(forward(server + url, { method, headers }, (answer) => void relay(answer)));
});
await once(proxy.listen(0, "127.0.0.1"), "listening");

const client = ["client", "add", "site", "--scope", "blog.read", "--scope", "orders.write"];
const site = await start(process.execPath, ["dist/src/main.js"], {
  ONCEWARD_SERVER: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}`,
  ONCEWARD_TOKEN: execFileSync("onceward", [...client, "--data-dir", folder], { env })
    .toString()
    .trim(),
  PORT: "0",
});

const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("which", ["chromium"]).toString().trim(),
  args: ["--disable-gpu", "--disable-quic"],
});
export const page = await browser.newPage({ baseURL: site });

after(async () => {
  await browser.close();
  proxy.close().closeAllConnections();
  await Promise.all(
    children.map((child) => (child.kill() ? once(child, "exit") : Promise.resolve())),
  );
  rmSync(folder, { recursive: true });
});
