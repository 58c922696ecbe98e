// A job that makes every kind of file change in a folder of its own, and keeps a model of what the folder must hold.
//
// Each change is chosen so that making it twice would show. A second append or edit would add its text again. A second
// exclusive or conditional write, move or removal would fail. After the changes the folder is compared with the model.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ErrorCode } from "@guestwire/client";
import type { BatchCallSchema, ErrorDetail } from "@guestwire/client/proto";
import { hasCode, isTooLateToRepeat } from "../agent-errors.ts";
import { proto, VMError } from "../built-client.ts";
import type { Event } from "../tally.ts";
import { assertBytes, type Job, type Kind } from "./job.ts";

export const FILE_JOB: Kind = { name: "files", weight: 2, run: changeFiles };

const KiB = 1024;
/** More than the client sends in one piece. */
const UPLOAD_BYTES = 1200 * KiB;
/** An edit inserts its text after this mark. The rest of a file's content is hexadecimal. */
const MARK = "<mark>";
const BATCH_RETRY_MS = 100;

/** The content of each file by its path, or undefined for a file that does not exist. */
type Model = Record<string, string | undefined>;
type BatchKind = NonNullable<MessageInitShape<typeof BatchCallSchema>["kind"]>;

interface Change {
  event: Event;
  /** The files that the change affects, as they must be afterwards. */
  effect: Model;
  make(): Promise<unknown>;
}

async function changeFiles(job: Job): Promise<void> {
  const { rig, vm, dice } = job;
  const { files } = vm;
  const folder = `files/${job.number}`;
  const text = (maxBytes: number): string => dice.bytes(1 + dice.size(maxBytes / 2)).toString("hex");
  const log = `${folder}/log`;
  const [first, second, third] = [`${folder}/first`, `${folder}/second`, `${folder}/third`];
  let model: Model = {};

  const create = (path: string, content: string): Change => ({
    event: "file writes",
    effect: { [path]: content },
    make: () => files.write(path, content, { exclusive: true, createParents: true }),
  });
  const append = (added = text(4 * KiB)): Change => ({
    event: "file appends",
    effect: { [log]: model[log] + added },
    make: () => files.write(log, added, { append: true }),
  });
  const edit = (replacement = MARK + text(256)): Change => ({
    event: "file edits",
    effect: { [log]: model[log]?.replace(MARK, replacement) },
    make: () => files.edit(log, { old: MARK, new: replacement }),
  });
  const replace = (path: string, content: string): Change => ({
    event: "file writes",
    effect: { [path]: content },
    async make() {
      const { version } = await job.retryRefused(() => files.stat(path));
      await files.write(path, content, { ifVersion: version });
    },
  });
  const move = (from: string, to: string): Change => ({
    event: "file moves",
    effect: { [from]: undefined, [to]: model[from] },
    make: () => files.move(from, to, { exclusive: true }),
  });
  const remove = (path: string): Change => ({
    event: "file removals",
    effect: { [path]: undefined },
    make: () => files.remove(path),
  });
  const batch = (added = text(KiB), content = text(KiB)): Change => ({
    event: "file batches",
    effect: { [log]: model[log] + added, [first]: content, [third]: undefined },
    make: () =>
      sendBatchTwice(job, [
        { case: "write", value: { id: randomUUID(), path: log, data: Buffer.from(added), append: true } },
        { case: "write", value: { id: randomUUID(), path: first, data: Buffer.from(content), exclusive: true } },
        { case: "remove", value: { id: randomUUID(), path: third } },
      ]),
  });
  const steps: (() => Change)[] = [
    () => create(log, text(KiB) + MARK + text(KiB)),
    () => create(first, text(KiB)),
    () => append(),
    () => edit(),
    () => replace(first, dice.oneIn(200) ? dice.bytes(UPLOAD_BYTES / 2).toString("hex") : text(16 * KiB)),
    () => move(first, second),
    () => create(third, text(KiB)),
    () => batch(),
    () => dice.pick([append, edit])(),
    () => create(third, text(KiB)),
    () => remove(third),
  ];
  for (const step of steps) {
    const { event, effect, make } = step();
    const killsBefore = rig.servingProcessKills.ended;
    try {
      await make();
    } catch (error) {
      // These errors leave it to the caller to look at the files. Each file must then have its old or its new content.
      if (isTooLateToRepeat(error)) job.blameBudget("file changes given up as too late", error);
      else if (hasCode(error, "EXPIRED")) job.blameBudget("file answers evicted", error);
      else if (hasCode(error, "INTERRUPTED") && rig.servingProcessKills.begun > killsBefore)
        rig.tally.add("file changes in doubt after a kill");
      else throw error;
      const found = await readFolder(job, folder);
      const made = Object.entries(effect).filter(([path, content]) => found[path] === content);
      model = { ...model, ...Object.fromEntries(made) };
      break;
    }
    model = { ...model, ...effect };
    rig.tally.add(event);
  }

  const found = await readFolder(job, folder);
  for (const path of Object.keys({ ...model, ...found })) {
    assert.equal(found[path] !== undefined, model[path] !== undefined, `whether ${path} exists`);
    assertBytes(path, Buffer.from(found[path] ?? ""), model[path] ?? "");
  }
  await rig.direct.files.remove(folder, { recursive: true, ignoreMissing: true });
}

/** Includes hidden files, so that a temporary file which the agent has left behind is a difference too. */
async function readFolder({ rig, retryRefused }: Job, folder: string): Promise<Model> {
  const { files } = rig.direct;
  const found: Model = {};
  const entries = await retryRefused(() => files.list(folder)).catch((error) => {
    if (!hasCode(error, "NOT_FOUND")) throw error;
    return [];
  });
  for (const { name } of entries)
    found[`${folder}/${name}`] = await retryRefused(() => files.readText(`${folder}/${name}`));
  return found;
}

/**
 * The client sends batches only to copy trees, where a repeat would not show, so this uses the bare protocol. The batch
 * is sent until it has succeeded twice, and the ids of its calls must keep the repeats from changing anything.
 */
async function sendBatchTwice({ rig, retryRefused }: Job, kinds: BatchKind[]): Promise<void> {
  const request = { calls: kinds.map((kind) => ({ kind })), instanceId: rig.direct.info.instanceId };
  const send = async (): Promise<boolean> => {
    try {
      for (const { kind } of (await rig.bareFiles.batch(request)).results)
        if (kind.case === "failure") throw toVMError(kind.value.message, kind.value.detail);
      return true;
    } catch (error) {
      if (!(error instanceof proto.ConnectError)) throw error;
      const [detail] = error.findDetails(proto.ErrorDetailSchema);
      if (detail) throw toVMError(error.message, detail);
      // The error is not the agent's, so the connection was lost.
      await setTimeout(BATCH_RETRY_MS);
      return false;
    }
  };
  for (let successes = 0; successes < 2; ) if (await retryRefused(send)) successes++;
}

function toVMError(message: string, detail: ErrorDetail | undefined): Error {
  return new VMError(proto.ErrorCode[detail?.code ?? 0] as ErrorCode, message, { limit: detail?.limit });
}
