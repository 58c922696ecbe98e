import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ExecRecord } from "../api.ts";
import { size } from "../wording.ts";
import { Excerpt } from "./excerpt.ts";
import { Lines } from "./lines.tsx";
import { LogScroller } from "./scroller.ts";
import { type Found, LogSearch } from "./search.tsx";

const SLIDER_STEPS = 1000;

/** A log of any size. It opens at the end, and follows new output until it is scrolled back. */
export function LogView({ exec }: { exec: ExecRecord }): VNode {
  const element = useRef<HTMLDivElement>(null);
  const slider = useRef<HTMLInputElement>(null);
  const scroller = useRef<LogScroller | undefined>(undefined);
  const [excerpt] = useState(() => new Excerpt(exec.id));
  const [found, setFound] = useState<Found | undefined>(undefined);
  const [drawing, setDrawing] = useState({ done() {} });
  useLayoutEffect(() => drawing.done(), [drawing]);
  useEffect(() => {
    const draw = (): Promise<void> => new Promise((done) => setDrawing({ done }));
    scroller.current = new LogScroller(excerpt, element.current as HTMLElement, draw);
    return () => scroller.current?.close();
  }, []);
  useEffect(() => void (exec.finishedAt && scroller.current?.finish()), [exec.finishedAt]);

  const show = (match?: Found): void => {
    setFound(match);
    if (match) scroller.current?.goTo(match.sequence);
  };
  const slideTo = (step: number): void =>
    scroller.current?.goTo(step === SLIDER_STEPS ? "end" : Math.floor((excerpt.logEnd * step) / SLIDER_STEPS));
  const moveSlider = (): void => {
    if (!slider.current || !scroller.current || slider.current === document.activeElement) return;
    const { following, position } = scroller.current;
    slider.current.valueAsNumber = SLIDER_STEPS * (following ? 1 : position / Math.max(excerpt.logEnd, 1));
  };
  const jumpByKey = (event: KeyboardEvent): void => {
    if (event.key !== "Home" && event.key !== "End") return;
    event.preventDefault();
    scroller.current?.goTo(event.key === "Home" ? 0 : "end");
  };
  const { pages, start, end, logEnd } = excerpt;
  return (
    <>
      <div class="toolbar log-tools">
        <LogSearch id={exec.id} found={found} show={show} />
        <button type="button" onClick={() => scroller.current?.goTo(0)}>
          Start
        </button>
        <input
          ref={slider}
          type="range"
          aria-label="Position in the log"
          max={SLIDER_STEPS}
          defaultValue={SLIDER_STEPS}
          onInput={(event) => slideTo(event.currentTarget.valueAsNumber)}
        />
        <button type="button" onClick={() => scroller.current?.goTo("end")}>
          End
        </button>
      </div>
      {scroller.current?.problem && <p class="notice failed">{scroller.current.problem} Trying again.</p>}
      <div
        ref={element}
        class="log"
        role="log"
        aria-label="Log"
        // A screen reader would otherwise read out each page that scrolling loads.
        aria-live="off"
        // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard scrolls it
        tabIndex={0}
        onScroll={moveSlider}
        onKeyDown={jumpByKey}
      >
        {start > 0 && <p class="gap">[{size(start)} before this: scroll up for more]</p>}
        {pages.map((page) => (
          <Lines key={page.start} page={page} wanted={found?.text ?? ""} found={found?.sequence} />
        ))}
        {end < logEnd && <p class="gap">[{size(logEnd - end)} after this: scroll down for more]</p>}
        {end === logEnd && exec.status === "interrupted" && <p class="gap">[any further output was lost]</p>}
        {exec.finishedAt && exec.outputBytes === 0 && <p class="gap">[no output]</p>}
      </div>
    </>
  );
}
