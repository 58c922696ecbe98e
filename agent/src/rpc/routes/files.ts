// The routes of FileService.
import type { DescMethod } from "@bufbuild/protobuf";
import { type BatchRequest, FileService, MAX_DIRECTORY_PAGE, MAX_READ_BYTES } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import { type Route, serverStreaming, unary } from "../route.ts";

/** The typical encoded size of a file's description, or of the result of one call in a batch. */
const ENTRY_BYTES = 512;

/** The metering options of these methods. `Route` explains each. */
const TRAITS = new Map<DescMethod, object>([
  [FileService.method.batch, { borrows: true, answerBytes: batchAnswerBytes }],
  [FileService.method.readStream, { evictable: true }],
]);

export function fileRoutes({ files }: Agent): Route[] {
  const { method } = FileService;
  const plain = [
    "stat",
    "listDirectory",
    "read",
    "write",
    "makeDirectory",
    "makeSymlink",
    "setAttributes",
    "move",
    "remove",
    "find",
    "realPath",
    "edit",
  ] as const;
  const routes: Route[] = [
    ...plain.map(
      (name): Route => ({
        kind: "unary",
        method: method[name],
        borrows: name === "write",
        handle: (request) => files.runCall<object>(() => files[name](request as never)),
      }),
    ),
    unary(method.abortWrite, ({ id }) => files.runCall(() => files.abortWrite(id))),
    unary(method.batch, (request) => files.runCall(() => files.batch(request))),
    serverStreaming(method.readStream, (request, _call, send) => files.runCall(() => files.readStream(request, send))),
  ];
  return routes.map((route) => ({ ...route, ...TRAITS.get(route.method) }));
}

/**
 * Estimates the largest JSON answer of a batch. The estimate is capped, because the handler refuses a batch that asks
 * for more.
 */
function batchAnswerBytes({ calls }: BatchRequest): number {
  let dataBytes = 0;
  let entries = calls.length;
  for (const { kind } of calls) {
    if (kind.case === "read") dataBytes += Number(kind.value.length ?? 0);
    if (kind.case === "listDirectory") entries += kind.value.pageSize;
  }
  return Math.ceil((Math.min(dataBytes, MAX_READ_BYTES) * 4) / 3) + Math.min(entries, MAX_DIRECTORY_PAGE) * ENTRY_BYTES;
}
