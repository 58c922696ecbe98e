// For the packages that import @guestwire/testing and do not check JavaScript.
export const LOWEST_MARK: number;
export function readProcessFile(pid: number, name: string): string;
export function markOf(pid: number): number | undefined;
export function markedProcesses(mark: number): number[];
export function describeRunning(pid: number): { parent: number; startTime: string } | undefined;
