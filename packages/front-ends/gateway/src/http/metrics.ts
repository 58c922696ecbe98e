import type { EventEmitter } from "node:events";
import { Counter, collectDefaultMetrics, Gauge, Registry } from "prom-client";
import type { Executions } from "../execs/executions.ts";
import type { Guests } from "../guests/guests.ts";

export interface Metrics {
  registry: Registry;
  /** Counts a response or a WebSocket as open until it emits "close", and then as ended. */
  watch(kind: "http" | "pass-through" | "websocket", subject: EventEmitter & { statusCode?: number }): void;
}

export function createMetrics(guests: Guests, executions: Executions): Metrics {
  const registry = new Registry();
  const metric = <Label extends string>(name: string, help: string, ...labelNames: Label[]) => ({
    name: `guestwire_gateway_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  collectDefaultMetrics({ register: registry });
  new Gauge({
    ...metric("guest_up", "Whether the guest answers.", "guest"),
    collect() {
      this.reset();
      for (const { entry, state } of guests.all()) this.set({ guest: entry.name }, Number(state === "up"));
    },
  });
  new Gauge({
    ...metric("executions_active", "Durable executions that have not finished."),
    collect() {
      this.set(executions.running.size);
    },
  });
  const finished = new Counter(metric("executions_finished_total", "Durable executions that finished.", "status"));
  executions.endings.listen(({ status }) => finished.inc({ status }));
  const open = new Gauge(metric("requests_open", "Requests, streams and WebSockets that are open.", "kind"));
  const ended = new Counter(metric("requests_total", "Those that have ended, by HTTP status.", "kind", "status"));
  return {
    registry,
    watch(kind, subject) {
      open.inc({ kind });
      subject.once("close", () => {
        open.dec({ kind });
        ended.inc({ kind, status: subject.statusCode ?? 101 });
      });
    },
  };
}
