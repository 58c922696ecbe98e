import { useEffect, useState } from "preact/hooks";

export interface Polled<Value> {
  value?: Value;
  error?: Error;
  /** The value is still that of an earlier key. */
  stale: boolean;
  refresh(): void;
}

/** Loads a value again and again, one load at a time, and afresh whenever `key` changes. A failure keeps the last. */
export function usePoll<Value>(load: () => Promise<Value>, everyMs: number, key = ""): Polled<Value> {
  const [state, setState] = useState<{ value?: Value; error?: Error; loadedKey?: string }>({});
  const [refreshes, setRefreshes] = useState(0);
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let live = true;
    const turn = async (): Promise<void> => {
      try {
        const value = await load();
        if (live) setState({ value, loadedKey: key });
      } catch (error) {
        if (live) setState((last) => ({ ...last, error: error as Error }));
      }
      if (live) timer = setTimeout(turn, everyMs);
    };
    void turn();
    return () => {
      live = false;
      clearTimeout(timer);
    };
  }, [key, refreshes]);
  const { value, error, loadedKey } = state;
  return { value, error, stale: loadedKey !== key, refresh: () => setRefreshes((count) => count + 1) };
}
