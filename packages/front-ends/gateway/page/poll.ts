import { useEffect, useState } from "preact/hooks";

export interface Polled<Value> {
  value?: Value;
  error?: Error;
  /** `value` was loaded for an earlier key. */
  stale: boolean;
  refresh(): void;
}

/** Calls `load` repeatedly, one call at a time, and starts over when `key` changes. A failure keeps the last value. */
export function usePoll<Value>(load: () => Promise<Value>, everyMs: number, key = ""): Polled<Value> {
  const [state, setState] = useState<{ value?: Value; error?: Error; loadedKey?: string }>({});
  const [refreshes, setRefreshes] = useState(0);
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let live = true;
    const poll = async (): Promise<void> => {
      try {
        const value = await load();
        if (live) setState({ value, loadedKey: key });
      } catch (error) {
        if (live) setState((last) => ({ ...last, error: error as Error }));
      }
      if (live) timer = setTimeout(poll, everyMs);
    };
    void poll();
    return () => {
      live = false;
      clearTimeout(timer);
    };
  }, [key, refreshes]);
  const { value, error, loadedKey } = state;
  return { value, error, stale: loadedKey !== key, refresh: () => setRefreshes((count) => count + 1) };
}
