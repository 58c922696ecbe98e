// An OOM kill and a process that survives SIGKILL can be produced only inside a guest, so these tests use made-up
// records.
import { expect, test } from "vitest";
import { spareBytes } from "../answer.ts";
import { Transcript } from "../output/transcript.ts";
import { reportTranscript } from "./report.ts";

const processes = Array.from({ length: 1024 }, (_, n) => ({ pid: 4_000_000 + n, name: "fifteen-letters" }));
const ended = {
  id: "0123456789abcdef0123456789abcdef",
  status: "exited",
  finishedAt: "2026-01-01T00:00:00.000Z",
  exit: { kind: "signaled", signal: "SIGKILL", signalNumber: 9 },
  killed: [],
  survivors: [],
  outputBytes: 100_000,
};

test.each([
  [{ cause: "out_of_memory" }, { out_of_memory: true, exit_code: 137 }, "out of memory"],
  [{ status: "cancelled", survivors: processes.slice(0, 1) }, { survivors: processes.slice(0, 1) }, "could not kill"],
  [
    { status: "timed_out", killed: processes, survivors: processes },
    { killed_count: 1024, survivors_count: 1024 },
    "1023 more",
  ],
  [{ status: "interrupted", exit: null }, { output_missing: true, exit_code: null }, "may be missing"],
  [{ outputBytes: 100_007 }, { more_bytes: 7, done: false }, "7 more bytes"],
  [
    { outputLeftOpen: true, filterLeftRunning: true },
    { output_left_open: true, filter_left_running: true },
    "holding output back",
  ],
])("ending %# is in the fields and in the text of an answer that fits", async (facts, fields, words) => {
  const transcript = new Transcript(1024, null);
  await transcript.write(Buffer.from('"\n'.repeat(50_000)));
  const position = { record: { ...ended, ...facts }, cursor: 100_000, skippedBytes: 0 };
  const answer = await reportTranscript(transcript, position, { knowsId: false, extra: { id: ended.id } }, 1024);
  expect(answer).toMatchObject({ fields, text: expect.stringContaining(words) });
  expect(spareBytes(answer, 1024)).toBeGreaterThanOrEqual(0);
});
