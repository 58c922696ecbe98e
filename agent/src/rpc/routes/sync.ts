// The routes of SyncService.
import { SyncService } from "@guestwire/protocol";
import type { Agent } from "../../agent.ts";
import { checksum } from "../../sync/checksum.ts";
import { scan } from "../../sync/scan.ts";
import { type Route, unary } from "../route.ts";

export function syncRoutes({ files }: Agent): Route[] {
  const { method } = SyncService;
  return [
    unary(method.scan, (request) =>
      files.runCall(async () => scan(await files.resolveForReading("scan", request), request)),
    ),
    unary(method.checksum, (request, call) =>
      files.runCall(async () => checksum(await files.resolveForReading("read", request), request, call)),
    ),
  ];
}
