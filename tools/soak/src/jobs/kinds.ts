import { ENDING_JOBS } from "./ending.ts";
import { FILE_JOB } from "./files.ts";
import { GATEWAY_JOBS } from "./gateway.ts";
import { SESSION_JOB } from "./session.ts";
import { STOPPED_JOBS } from "./stopped.ts";

/** The kinds from which the soak chooses at random. */
export const KINDS = [...ENDING_JOBS, ...STOPPED_JOBS, ...GATEWAY_JOBS, SESSION_JOB, FILE_JOB];
