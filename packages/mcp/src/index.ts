import { VERSION } from "@guestwire/protocol";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { addBackgroundTools } from "./background.ts";
import { addExecTool } from "./exec.ts";
import { addFileTools } from "./files.ts";
import { addListTool, type GuestOptions, Guests } from "./guests.ts";
import { Tools } from "./tools.ts";

export interface McpOptions extends GuestOptions {
  /** The most output or file content that one answer holds. */
  maxOutputBytes: number;
  /** Told of a message that could not be understood. */
  onError(error: Error): void;
}

export interface McpHandle {
  /** Cancels the calls under way, waits until their commands are gone, and disconnects. */
  close(): Promise<void>;
}

/** Serves MCP on this process's stdin and stdout. */
export function serveMcp(options: McpOptions): McpHandle {
  const guests = new Guests(options);
  const calls = new Set<Promise<unknown>>();
  const stdio = serveStdio(
    () => {
      const server = new McpServer({ name: "guestwire", version: VERSION });
      const tools = new Tools(server, guests, calls, options.maxOutputBytes);
      for (const add of [addExecTool, addListTool, addBackgroundTools, addFileTools]) add(tools);
      return server;
    },
    { onerror: options.onError },
  );
  return {
    async close() {
      await stdio.close();
      await Promise.allSettled(calls);
      await guests.close();
    },
  };
}
