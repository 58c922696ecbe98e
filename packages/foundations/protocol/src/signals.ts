/**
 * The signals in number order from 1, as on x86-64 and arm64. The host's own table cannot be used, because the host may
 * not be Linux.
 */
export const LINUX_SIGNALS = [
  "SIGHUP",
  "SIGINT",
  "SIGQUIT",
  "SIGILL",
  "SIGTRAP",
  "SIGABRT",
  "SIGBUS",
  "SIGFPE",
  "SIGKILL",
  "SIGUSR1",
  "SIGSEGV",
  "SIGUSR2",
  "SIGPIPE",
  "SIGALRM",
  "SIGTERM",
  "SIGSTKFLT",
  "SIGCHLD",
  "SIGCONT",
  "SIGSTOP",
  "SIGTSTP",
  "SIGTTIN",
  "SIGTTOU",
  "SIGURG",
  "SIGXCPU",
  "SIGXFSZ",
  "SIGVTALRM",
  "SIGPROF",
  "SIGWINCH",
  "SIGIO",
  "SIGPWR",
  "SIGSYS",
] as const;

export type LinuxSignal = (typeof LINUX_SIGNALS)[number];

export const MAX_SIGNAL = 64;

const ALIASES = new Map([
  ["SIGIOT", "SIGABRT"],
  ["SIGCLD", "SIGCHLD"],
  ["SIGPOLL", "SIGIO"],
]);

/** Null for a real-time signal, whose name depends on the C library. */
export function signalName(number: number): LinuxSignal | null {
  return LINUX_SIGNALS[number - 1] ?? null;
}

/** Takes "SIGINT" or "INT", in any case. */
export function signalNumber(name: LinuxSignal): number;
export function signalNumber(name: string): number | undefined;
export function signalNumber(name: string): number | undefined {
  const full = name.toUpperCase().replace(/^(SIG)?/, "SIG");
  const index = (LINUX_SIGNALS as readonly string[]).indexOf(ALIASES.get(full) ?? full);
  return index < 0 ? undefined : index + 1;
}
