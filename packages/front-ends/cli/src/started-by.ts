import type { InitSystem } from "@guestwire/image";

/** What starts the agent under each init, in the words of a message. */
export const STARTED_BY: Record<InitSystem, string> = {
  systemd: "the systemd unit guestwire-agent.service",
  openrc: "the OpenRC service guestwire-agent",
  busybox: "a line in /etc/inittab",
  guestwire: "guestwire-init as PID 1",
};
