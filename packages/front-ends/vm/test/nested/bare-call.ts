import { once } from "node:events";
import { request } from "node:http";
import { json } from "node:stream/consumers";
import { dial, parseTarget } from "@guestwire/transport";
import { TOKEN } from "../images.ts";

/**
 * One call in JSON over HTTP/1.1, as curl would make it. Unlike a client it never pings, makes up no id, and remembers
 * nothing, so it cannot show the agent that it was restored. Resolves with the answer or the error that the agent sent.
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
