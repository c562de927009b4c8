// The clients, the retry loop and the reading of errors. Copy this file into your own program.

import { type CallOptions, ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { type ErrorInfo, ErrorInfoSchema } from "./gen/google/rpc/error_info_pb.js";
import { BlogService } from "./gen/onceward/v1/blog_pb.js";
import { OrderService } from "./gen/onceward/v1/orders_pb.js";

const ATTEMPTS = 6;

const { ONCEWARD_SERVER = "http://127.0.0.1:50051", ONCEWARD_TOKEN } = process.env;
if (!ONCEWARD_TOKEN) throw new Error("set ONCEWARD_TOKEN; `onceward client add` makes a token");

// This transport needs only `fetch`, so it works in serverless functions too.
const transport = createConnectTransport({
  baseUrl: ONCEWARD_SERVER,
  useHttpGet: true,
  defaultTimeoutMs: 10_000,
});
export const blog = createClient(BlogService, transport);
export const shop = createClient(OrderService, transport);

/**
 * Calls a method until its answer is final. A write needs a `key` that names the action, and takes
 * effect once however many attempts are made, here or by anyone else with that key.
 */
export async function call<Request, Response>(
  method: (request: Request, options: CallOptions) => Promise<Response>,
  request: NoInfer<Request>,
  key?: string,
): Promise<Response> {
  const headers = new Headers({ authorization: `Bearer ${ONCEWARD_TOKEN}` });
  if (key) headers.set("idempotency-key", key);

  for (let attempt = 1; ; attempt++) {
    try {
      return await method(request, { headers });
    } catch (error) {
      const seconds = retryAfter(error);
      if (seconds === undefined || attempt === ATTEMPTS) throw error;
      const backoff = Math.random() * 100 * 2 ** attempt;
      await new Promise((resolve) => setTimeout(resolve, seconds * 1000 + backoff));
    }
  }
}

/** An error's reason, such as `OUT_OF_STOCK`, and its metadata, if it came from Onceward. */
export function errorInfo(error: unknown): ErrorInfo | undefined {
  return ConnectError.from(error).findDetails(ErrorInfoSchema)[0];
}

/** How many seconds to wait before the next attempt, unless none would help. */
function retryAfter(error: unknown): number | undefined {
  const reason = errorInfo(error)?.reason;
  // The network or a proxy failed, perhaps after the write had happened.
  if (!reason) return 0;
  // This one waits for the buyer to pass 3-D Secure.
  if (reason === "PAYMENT_ACTION_REQUIRED") return undefined;
  const seconds = ConnectError.from(error).metadata.get("retry-after");
  return seconds ? Number(seconds) : undefined;
}
