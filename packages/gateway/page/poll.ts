import { useEffect, useState } from "preact/hooks";

export interface Polled<Value> {
  value?: Value;
  error?: Error;
  refresh(): void;
}

/** Loads a value again and again, one load at a time, and afresh whenever `key` changes. A failure keeps the last. */
export function usePoll<Value>(load: () => Promise<Value>, everyMs: number, key: unknown): Polled<Value> {
  const [state, setState] = useState<Omit<Polled<Value>, "refresh">>({});
  const [refreshes, setRefreshes] = useState(0);
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let live = true;
    const turn = async (): Promise<void> => {
      try {
        const value = await load();
        if (live) setState({ value });
      } catch (error) {
        if (live) setState(({ value }) => ({ value, error: error as Error }));
      }
      if (live) timer = setTimeout(turn, everyMs);
    };
    void turn();
    return () => {
      live = false;
      clearTimeout(timer);
    };
  }, [key, refreshes]);
  return { ...state, refresh: () => setRefreshes((count) => count + 1) };
}
