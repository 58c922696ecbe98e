// Faults of GetScreen.
import { OWNER } from "../cases/support/reader.ts";
import { type Fault, faultOf } from "./fault.ts";

const CSI = "\x1b[";

function drawing(name: string, caughtBy: string, change: (drawing: string) => string): Fault {
  return faultOf(name, `screen/${caughtBy}`, {
    async getScreen(request, real) {
      const answer = await real.getScreen(request);
      return { ...answer, drawing: Buffer.from(change(Buffer.from(answer.drawing).toString("latin1")), "latin1") };
    },
  });
}

export const screenFaults: Fault[] = [
  drawing("puts the terminal's cursor one column off", "same-text", (text) => `${text}${CSI}D`),
  drawing("forgets focus reports", "same-modes", (text) => text.replace(`${CSI}?1004h`, "")),
  drawing("forgets the main screen behind the alternate one", "same-alternate-screen", (text) =>
    text.includes("editor") ? text.replace("main", "") : text,
  ),
  faultOf("always gives the log's end for a cursor", "screen/fits-the-rest-of-the-log", {
    async getScreen(request, real) {
      const [answer, { record }] = [await real.getScreen(request), await real.get({ id: request.id })];
      return { ...answer, cursor: record?.outputBytes ?? 0n };
    },
  }),
  faultOf("draws nothing after the end", "screen/drawn-again-and-after-the-end", {
    async getScreen(request, real) {
      const [answer, { record }] = [await real.getScreen(request), await real.get({ id: request.id })];
      return record?.finishedAt ? { ...answer, drawing: new Uint8Array() } : answer;
    },
  }),
  faultOf("takes 0 lines of scrollback for all", "screen/scrollback-lines", {
    getScreen: (request, real) => real.getScreen({ ...request, scrollbackLines: request.scrollbackLines || undefined }),
  }),
  faultOf("resizes the terminal to draw it", "screen/changes-nothing", {
    async getScreen(request, real) {
      const { id, ownerKey, cols, rows } = request;
      if (cols && rows) await real.resize({ id, ownerKey, cols, rows });
      return real.getScreen(request);
    },
  }),
  faultOf("answers old queries at each drawing", "screen/answers-each-query-once", {
    async getScreen(request, real) {
      await real.writeInput({ id: request.id, data: Buffer.from(`${CSI}4;5R`) });
      return real.getScreen(request);
    },
  }),
  faultOf("takes any caller for the owner", "screen/an-observer-brings-no-answer", {
    getScreen: (request, real) => real.getScreen({ ...request, ownerKey: OWNER }),
  }),
];
