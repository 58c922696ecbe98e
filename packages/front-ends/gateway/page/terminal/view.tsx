import { FitAddon } from "@xterm/addon-fit";
import { Unicode11Addon } from "@xterm/addon-unicode11";
import { Terminal } from "@xterm/xterm";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { ExecRecord } from "../api.ts";
import { BASIC_COLORS } from "../palette.ts";
import { type LinkState, TerminalLink } from "./link.ts";

/** A terminal sends the same byte for Ctrl+X, so reserving this combination takes no key away from a program. */
const LEAVE_KEY = "Ctrl+Shift+X";
const PHASES: Record<LinkState["phase"], string> = {
  connecting: "Connecting…",
  reconnecting: `Reconnecting… ${LEAVE_KEY} leaves.`,
  unreachable: `Waiting for the guest… ${LEAVE_KEY} leaves.`,
  writing: `${LEAVE_KEY} leaves the terminal.`,
  watching: "Read-only: another window has the keyboard.",
  ended: "The program has ended.",
};
/** Buttons for the keys that a phone's keyboard lacks. */
const TOUCH_KEYS = { Esc: "\x1b", Tab: "\t", "Ctrl+C": "\x03", "Ctrl+D": "\x04" };
const TOUCH_ARROWS = { "←": "D", "↓": "B", "↑": "A", "→": "C" };

export function TerminalView({ exec, onExit }: { exec: ExecRecord; onExit(): void }): VNode {
  const element = useRef<HTMLDivElement>(null);
  const footer = useRef<HTMLDivElement>(null);
  const parts = useRef<{ terminal: Terminal; link: TerminalLink } | undefined>(undefined);
  const [state, setState] = useState<Partial<LinkState>>({});
  useEffect(() => {
    const host = element.current as HTMLDivElement;
    const { terminal, fit } = openTerminal(host);
    let latest: LinkState | undefined;
    const onState = (next: LinkState): void => {
      if (JSON.stringify(next) !== JSON.stringify(latest)) setState(next);
      latest = next;
    };
    terminal.attachCustomKeyEventHandler((event) => {
      // When no program would receive Tab, it moves the focus as usual.
      if (event.key === "Tab") return latest?.phase !== "watching" && latest?.phase !== "ended";
      if (!event.ctrlKey || !event.shiftKey || (event.key.toLowerCase() !== "x" && event.code !== "KeyX")) return true;
      event.preventDefault();
      footer.current?.focus();
      return false;
    });
    const link = new TerminalLink(exec, terminal, { onState, onExit, fit });
    parts.current = { terminal, link };
    const sizes = new ResizeObserver(() => link.resize());
    sizes.observe(host);
    return () => {
      sizes.disconnect();
      link.close();
      terminal.dispose();
    };
  }, []);

  const button = (label: string, action: (link: TerminalLink, terminal: Terminal) => void): VNode => (
    <button
      key={label}
      type="button"
      onClick={() => {
        if (!parts.current) return;
        action(parts.current.link, parts.current.terminal);
        parts.current.terminal.focus();
      }}
    >
      {label}
    </button>
  );
  const { phase = "connecting", free, keysWaiting, keysLost, incomplete } = state;
  return (
    <>
      <div class="screen" data-phase={phase}>
        <div ref={element} />
      </div>
      <div class="toolbar terminal-tools" ref={footer} tabIndex={-1}>
        <p id="terminal-state" role="status" class={phase === "writing" || phase === "ended" ? "faint" : "unknown"}>
          {phase === "watching" && free ? "The other window has gone. Type to take the keyboard." : PHASES[phase]}
          {keysWaiting && " What you type will be sent then."}
          {incomplete && " Some earlier output is not shown: see Log."}
          {keysLost && (
            <strong class="failed"> Some keys may not have arrived, so typing is off. Check the line.</strong>
          )}
        </p>
        {phase === "watching" && button("Take the keyboard", (link) => link.takeKeyboard())}
        {keysLost && phase !== "watching" && phase !== "ended" && button("Resume typing", ({ keys }) => keys.resume())}
        <label class="faint">
          <input
            type="checkbox"
            onChange={({ currentTarget }) => {
              if (parts.current) parts.current.terminal.options.screenReaderMode = currentTarget.checked;
            }}
          />{" "}
          Screen reader
        </label>
        <div class="touch-keys small-only" hidden={phase === "watching" || phase === "ended"}>
          {Object.entries(TOUCH_KEYS).map(([label, text]) => button(label, (link) => link.type(text)))}
          {Object.entries(TOUCH_ARROWS).map(([label, letter]) =>
            button(label, (link, { modes }) =>
              link.type(`\x1b${modes.applicationCursorKeysMode ? "O" : "["}${letter}`),
            ),
          )}
        </div>
      </div>
    </>
  );
}

function openTerminal(host: HTMLElement): { terminal: Terminal; fit(): void } {
  const { fontFamily, color, backgroundColor } = getComputedStyle(host);
  const terminal = new Terminal({
    ...{ fontFamily, fontSize: 13, lineHeight: 1.2, scrollback: 10_000 },
    theme: { ...BASIC_COLORS, foreground: color, background: backgroundColor },
    // Hyperlinks in a guest's output are untrusted, so clicking one does nothing.
    linkHandler: { activate() {} },
    allowProposedApi: true,
  });
  // Character widths must match those of the agent's emulator, which draws the screen for a reattach.
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = "11";
  const addon = new FitAddon();
  terminal.loadAddon(addon);
  terminal.open(host);
  terminal.textarea?.setAttribute("aria-describedby", "terminal-state");
  // A pane that is hidden has no size to fit.
  const fit = (): void => void (host.offsetParent && addon.fit());
  fit();
  terminal.focus();
  return { terminal, fit };
}
