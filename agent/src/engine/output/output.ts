import type { CapturedOutput } from "./captured.ts";
import type { StreamedOutput } from "./streamed.ts";

export type Output = CapturedOutput | StreamedOutput;
