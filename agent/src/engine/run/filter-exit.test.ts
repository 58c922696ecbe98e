// These tests mock the search for filters. An exiting filter closes its input just before its output, and that moment
// is too short to hit with real processes.
import { expect, onTestFinished, test, vi } from "vitest";
import { FilterWait } from "./filter-wait.ts";
import { findFilters } from "./filters.ts";

vi.mock("./filters.ts", () => ({ findFilters: vi.fn(async () => []) }));

test("the output stays open for one more check after the last filter has closed its input", async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  findFilters.mockResolvedValueOnce([{ pipe: "pipe:[1]", group: 1, unreadBytes: 1, hasWriter: false }]);
  const onDone = vi.fn();
  const tree = { members: () => [] };
  new FilterWait({ tree, group: 1, outputBytes: () => 0, hasBackpressure: () => false, onFilter() {}, onDone });

  for (const _ of ["finds the filter", "finds none"]) await vi.advanceTimersToNextTimerAsync();
  expect(findFilters).toHaveBeenCalledTimes(2);
  expect(onDone).not.toHaveBeenCalled();
  await vi.advanceTimersToNextTimerAsync();
  expect(onDone).toHaveBeenCalledExactlyOnceWith({ leftRunning: false, unreadInput: false });
});
