import { VERSION } from "@guestwire/protocol";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { unlessAborted } from "./call.ts";
import { addStartTool, addStopTool } from "./commands/background.ts";
import { Commands } from "./commands/commands.ts";
import { addExecTool } from "./commands/exec.ts";
import { addPsTool } from "./commands/ps.ts";
import { addReadTool } from "./commands/read.ts";
import { addSendTool } from "./commands/send.ts";
import { addWaitTool } from "./commands/wait.ts";
import { addFindTool } from "./files/find.ts";
import { addReadFileTool } from "./files/read.ts";
import { addEditFileTool, addWriteFileTool } from "./files/write.ts";
import { type GuestOptions, Guests } from "./guests.ts";
import { addListTool } from "./list.ts";
import { type ToolSettings, Tools } from "./tools.ts";

/** Long enough to stop a command that ignores SIGTERM. Only a guest that does not answer takes longer. */
const CLOSE_WAIT_MS = 10_000;

const TOOLS: ((tools: Tools, commands: Commands) => void)[] = [
  addExecTool,
  addListTool,
  addStartTool,
  addReadTool,
  addWaitTool,
  addSendTool,
  addStopTool,
  addPsTool,
  addReadFileTool,
  addWriteFileTool,
  addEditFileTool,
  addFindTool,
];

export interface McpOptions extends GuestOptions, ToolSettings {
  /** Called for a message from the host that could not be understood. */
  onError(error: Error): void;
}

export interface McpHandle {
  /** Cancels the calls under way, waits until their commands are gone, and disconnects. */
  close(): Promise<void>;
}

/** Serves MCP on this process's stdin and stdout. */
export function serveMcp(options: McpOptions): McpHandle {
  const guests = new Guests(options);
  const commands = new Commands(options);
  const unfinished = new Set<Promise<unknown>>();
  const stdio = serveStdio(
    () => {
      const server = new McpServer({ name: "guestwire", version: VERSION });
      const tools = new Tools(server, guests, unfinished, options);
      for (const add of TOOLS) add(tools, commands);
      return server;
    },
    { onerror: options.onError },
  );
  return {
    async close() {
      await stdio.close();
      await unlessAborted(AbortSignal.timeout(CLOSE_WAIT_MS), Promise.allSettled(unfinished));
      await guests.close();
    },
  };
}
