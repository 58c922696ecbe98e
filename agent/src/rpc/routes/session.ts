// The routes of SessionService.
import type { MessageInitShape } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { type SessionSchema, SessionService } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import { openSession } from "../../engine/sessions/open.ts";
import type { OpenSession } from "../../engine/sessions/sessions.ts";
import { DIRECTORY, fromBytes } from "../../engine/sessions/state.ts";
import { type Route, unary } from "../route.ts";

export function sessionRoutes({ engine, capabilities }: Agent): Route[] {
  const { method } = SessionService;
  const { sessions } = engine;
  return [
    unary(method.openSession, async (request) => {
      engine.refuseWhileStopping();
      if (request.user) capabilities.require("user");
      return { session: toSession(await openSession(engine, request)) };
    }),
    unary(method.listSessions, () => ({
      sessions: sessions.names.map((name) => toSession(sessions.get(name) as OpenSession)),
    })),
    unary(method.closeSession, ({ name }) => ({ closed: sessions.close(name) })),
  ];
}

function toSession({
  name,
  user,
  shell,
  state,
  createdAt,
  usedAt,
}: OpenSession): MessageInitShape<typeof SessionSchema> {
  const cwd = fromBytes(state[DIRECTORY] ?? "").toString();
  return { name, user, shell, cwd, createdAt: timestampFromMs(createdAt), usedAt: timestampFromMs(Math.round(usedAt)) };
}
