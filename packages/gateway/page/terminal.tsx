import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { TerminalLink } from "./terminal-link.ts";

export function TerminalView({ id, onExit }: { id: string; onExit(): void }): VNode {
  const element = useRef<HTMLDivElement>(null);
  const [notice, setNotice] = useState("");
  useEffect(() => {
    const host = element.current as HTMLDivElement;
    const { fontFamily, color, backgroundColor } = getComputedStyle(host);
    const terminal = new Terminal({
      ...{ fontFamily, fontSize: 13, lineHeight: 1.2, scrollback: 10_000 },
      theme: { foreground: color, background: backgroundColor },
      // A guest's output is only text, so a link in it leads nowhere.
      linkHandler: { activate() {} },
    });
    const fit = new FitAddon();
    terminal.loadAddon(fit);
    terminal.open(host);
    fit.fit();
    terminal.focus();
    const sizes = new ResizeObserver(() => fit.fit());
    sizes.observe(host);
    const link = new TerminalLink(id, terminal, setNotice, onExit);
    return () => {
      sizes.disconnect();
      link.close();
      terminal.dispose();
    };
  }, [id]);
  return (
    <>
      <p class="notice" role="status" hidden={!notice}>
        {notice}
      </p>
      <div class="screen" ref={element} />
    </>
  );
}
