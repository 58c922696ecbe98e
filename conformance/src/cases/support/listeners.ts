import { randomBytes } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ListenRequestSchema } from "@guestwire/protocol";
import type { Context } from "../../case.ts";
import { casesIn } from "../../case.ts";
import { tunnelsOf } from "./tunnels.ts";

type Request = MessageInitShape<typeof ListenRequestSchema>;

export const REFUSED = { code: "IO_FAILED", errno: "ECONNREFUSED" } as const;
export const RESET = { code: "IO_FAILED", errno: "ECONNRESET" } as const;
export const IN_USE = { code: "IO_FAILED", errno: "EADDRINUSE" } as const;

export const onPort = (value: number): Request => ({ where: { case: "port", value } });
export const onSocket = (value: string): Request => ({ where: { case: "socketPath", value } });
export const closeListener = (t: Context, id: string) => tunnelsOf(t).closeListener({ id });
export const kindOf = (t: Context, path: string) =>
  t.run('if [ -S "$1" ]; then printf socket; elif [ -e "$1" ]; then printf other; else printf none; fi', path);

/**
 * Calls Listen, and resolves once the guest listens. `cut` closes `connection`, so a case that cuts must pass a
 * separate one.
 */
export async function listen(t: Context, request: Request, connection = t.own) {
  const id = request.id ?? randomBytes(12).toString("hex");
  t.defer(() => closeListener(t, id).catch(() => {}));
  const call = tunnelsOf(t, connection).listen({ ...request, id }, { signal: t.signal });
  const responses = call[Symbol.asyncIterator]();
  const { port, socketPath } = (await responses.next()).value;
  const announced = async (): Promise<string> => {
    for (;;) {
      const { value, done } = await responses.next();
      if (done) t.fail("the Listen call", "it to go on", "its end");
      if (value.connection !== "") return value.connection;
    }
  };
  return { id, port: port as number, socketPath: socketPath as string, announced, cut: () => connection.close() };
}

export const reverseCase = casesIn("reverse", ["tunnel.reverse"]);
