import type { Call } from "../../call.ts";
import { Fault } from "../../fault.ts";
import type { Engine, ExecutionName } from "../engine.ts";
import type { Drawing } from "../screen/screen.ts";
import { checkSize } from "../start/validate.ts";
import { callerOf } from "./controlling.ts";

/** process.proto says what each field means. */
export interface ScreenRequest extends ExecutionName {
  cols?: number | undefined;
  rows?: number | undefined;
  scrollbackLines?: number | undefined;
  ownerKey: string;
  ownerEpoch: number;
}

/** Draws an execution's terminal as it looks now. The result is undefined if the call closed before the drawing began. */
export function getScreen(engine: Engine, request: ScreenRequest, call: Call): Promise<Drawing | undefined> {
  const { cols, rows, scrollbackLines } = request;
  checkSize({ cols: cols ?? 1, rows: rows ?? 1 });
  const execution = engine.find(request);
  if (!execution.screen) throw new Fault("INVALID_STATE", "the execution has no terminal: read its output instead");
  const forOwner = request.ownerKey !== "" && execution.authorize(callerOf(request), call);
  return execution.screen.draw({ cols, rows, scrollbackLines, forOwner }, call);
}
