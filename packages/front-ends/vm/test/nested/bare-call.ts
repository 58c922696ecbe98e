import { once } from "node:events";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { dial, parseTarget } from "@guestwire/transport";
import { TOKEN } from "../images.ts";

/**
 * Makes one call in JSON over HTTP/1.1, as curl would, and resolves with the agent's answer or error. Unlike a client,
 * it never pings, generates no id and remembers nothing. So the agent cannot learn from it that the guest was restored.
 */
export async function bareCall(target: string, method: string, body: object = {}) {
  const connection = await dial(parseTarget(target));
  try {
    const call = request(`http://guest/guestwire.v1.${method}`, {
      method: "POST",
      headers: { "content-type": "application/json", authorization: `Bearer ${TOKEN}` },
      createConnection: () => connection,
    });
    const answered = once(call.end(JSON.stringify(body)), "response");
    connection.resume();
    return await json((await answered)[0]);
  } finally {
    connection.destroy();
  }
}
