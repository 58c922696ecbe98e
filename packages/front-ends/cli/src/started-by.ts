import type { InitSystem } from "@guestwire/image";

/** For messages: what starts the agent under each init system. */
export const STARTED_BY: Record<InitSystem, string> = {
  systemd: "the systemd unit guestwire-agent.service",
  openrc: "the OpenRC service guestwire-agent",
  busybox: "a line in /etc/inittab",
  guestwire: "guestwire-init as PID 1",
};
