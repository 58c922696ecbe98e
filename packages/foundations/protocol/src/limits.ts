import type { Limits } from "./gen/guestwire/v1/system_pb.ts";

const KiB = 1024;
const MiB = 1024 * KiB;

export type LimitName = Exclude<keyof Limits, "$typeName" | "$unknown">;
export type LimitValues = Readonly<Record<LimitName, number>>;

/** The agent's limits on a guest with 2 GiB of memory or more. system.proto says what each one means. */
export const DEFAULT_LIMITS: LimitValues = {
  maxArgs: 262_144,
  maxArgBytes: 128 * KiB - 1,
  // The most that Linux accepts, even with the highest stack limit.
  maxArgsTotalBytes: 6 * MiB,
  maxEnvVars: 65_536,
  maxEnvVarBytes: 128 * KiB - 1,
  maxEnvTotalBytes: 6 * MiB,
  maxLabels: 64,
  maxLabelBytes: 256,
  maxScriptBytes: 16 * MiB,
  maxExecStdinBytes: 64 * MiB,
  execOutputBytes: MiB,
  maxExecOutputBytes: 64 * MiB,
  windowBytes: 4 * MiB,
  retainBytes: 2 * MiB,
  maxRetainBytes: 64 * MiB,
  maxRunning: 1024,
  maxFinished: 4096,
  memoryBudgetBytes: 512 * MiB,
  execTimeoutMs: 600_000,
  maxTimeoutMs: 86_400_000,
  killGraceMs: 2000,
  maxKillGraceMs: 600_000,
  abandonAfterMs: 300_000,
  idMemoryMs: 600_000,
  heartbeatMs: 15_000,
  silenceMs: 45_000,
  maxWaitMs: 600_000,
  // This fits the largest stdin, script, arguments and environment together, as base64 in JSON.
  maxMessageBytes: 128 * MiB,
  maxConnections: 1024,
  maxStreams: 4096,
  maxUploads: 256,
  uploadIdleMs: 300_000,
  maxTunnels: 1024,
  detachedRetainBytes: 16 * MiB,
  maxSessions: 1024,
  maxSessionBytes: 4 * MiB,
  maxWatches: 64,
  watchIdleMs: 120_000,
};

export const DEFAULT_VSOCK_PORT = 4747;
export const MIN_WINDOW_BYTES = 64 * KiB;
export const MIN_INPUT_CREDIT_BYTES = 256 * KiB;
export const MAX_OUTPUT_EVENT_BYTES = MiB;
export const EXECUTION_ID_PATTERN = /^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}$/;
/**
 * The form of the ids that the agent generates. No execution's name may have this form, so a string that matches need
 * not be looked up as a name.
 */
export const GENERATED_ID_PATTERN = /^[0-9a-f-]{24,}$/;
export const ENV_NAME_PATTERN = /^[A-Za-z_][A-Za-z0-9_]*$/;
export const MAX_READ_BYTES = 4 * MiB;
export const MAX_DIRECTORY_PAGE = 10_000;
export const MAX_CONFIRMED_IDS = 1024;
export const MAX_BATCH_CALLS = 1024;
export const MAX_TUNNEL_DATA_BYTES = MiB;

/** The largest size of the escape sequences that redraw a terminal's screen. */
export const MAX_DRAWING_BYTES = 3 * 1024 * 1024;
