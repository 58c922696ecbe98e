// Faults of WaitUntilReady.
import { Status, type WaitUntilReadyRequest, type WaitUntilReadyResponse } from "@guestwire/protocol";
import { type Fault, faultOf } from "./fault.ts";

function asking(name: string, caughtBy: string, change: (request: WaitUntilReadyRequest) => void): Fault {
  return faultOf(name, `ready/${caughtBy}`, {
    waitUntilReady(request, real) {
      change(request);
      return real.waitUntilReady(request);
    },
  });
}

function answering(
  name: string,
  caughtBy: string,
  change: (answer: WaitUntilReadyResponse, request: WaitUntilReadyRequest) => void,
): Fault {
  return faultOf(name, `ready/${caughtBy}`, {
    async waitUntilReady(request, real) {
      const answer = await real.waitUntilReady(request);
      change(answer, request);
      return answer;
    },
  });
}

export const readinessFaults: Fault[] = [
  {
    name: "searches both streams as one",
    caughtBy: "ready/never-across-lines-or-streams",
    start(request) {
      request.mergeStderr = request.args.some((arg) => arg.includes("tening"));
    },
  },
  answering("answers with the log's end for a cursor", "the-first-on-either-stream", (answer) => {
    answer.cursor = answer.record?.outputBytes ?? 0n;
  }),
  answering("leaves half of an escape sequence in a line", "cut-inside-an-escape-or-a-line-end", (answer) => {
    answer.line = answer.line.replace("live", "li2mve");
  }),
  answering("cuts a line at a NUL byte", "syntax-of-a-pattern", (answer) => {
    answer.line = answer.line.split("\0")[0] ?? "";
  }),
  asking("counts a text's length in characters", "the-longest-text", ({ sign }) => {
    if (sign.case === "text" && sign.value.length <= 1024) sign.value = sign.value.slice(0, 500);
  }),
  answering("keeps 4 KiB of a line", "a-line-of-8-kib-is-whole", (answer) => {
    answer.line = answer.line.slice(0, 4096);
  }),
  answering("looks back only 64 KiB", "far-behind-the-cursor", (answer, { cursor }) => {
    if (cursor > 65_536n) answer.ready = false;
  }),
  answering("counts what it has searched before as unsearched", "unsearched-from-the-cursor", (answer) => {
    answer.unsearchedBytes = answer.record?.retainedFrom ?? 0n;
  }),
  answering("takes the end of the output for the program's", "waits-its-time", (answer) => {
    answer.ended = true;
  }),
  faultOf("begins its wait again at each output", "ready/ends-under-endless-output", {
    async waitUntilReady(request, real) {
      for (;;) {
        const answer = await real.waitUntilReady(request);
        if (answer.ready || answer.ended || answer.cursor === request.cursor) return answer;
        request.cursor = answer.cursor;
      }
    },
  }),
  withOneSearchEach(),
  answering("takes code 0 after a stop for a daemon's start", "every-bad-ending", (answer) => {
    const { status, exit } = answer.record ?? {};
    if (status !== Status.EXITED && exit?.kind.case === "code") answer.ended = false;
  }),
  answering("gives up when the output has ended", "a-silent-daemon", (answer) => {
    answer.ended ||= answer.record?.status === Status.EXITED;
  }),
  asking("ignores the instance id", "with-no-record", (request) => {
    request.instanceId = "";
  }),
  answering("has no last output for a socket", "a-socket-that-never-listens", (answer, { sign }) => {
    if (sign.case === "socketPath") answer.lastOutput = new Uint8Array();
  }),
  answering("waits for no socket after an exit", "listeners-that-count", (answer) => {
    answer.ended ||= !answer.ready && answer.record?.exit !== undefined;
  }),
];

function withOneSearchEach(): Fault {
  const searches = new Map<string, Promise<WaitUntilReadyResponse>>();
  return faultOf("shares one search among an execution's callers", "ready/several-callers-on-an-exec", {
    waitUntilReady(request, real) {
      const search = searches.get(request.id) ?? real.waitUntilReady(request, {});
      searches.set(request.id, search);
      return search;
    },
  });
}
