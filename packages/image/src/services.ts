// What starts the agent under each init.
import { BUNDLE_HOME } from "./bundle.ts";

export const SYSTEMD_UNIT = `[Unit]
Description=guestwire agent
Wants=modprobe@vmw_vsock_virtio_transport.service
After=modprobe@vmw_vsock_virtio_transport.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart=${BUNDLE_HOME}/bin/guestwire-agent --manage-guest --state-dir /run/guestwire --cgroup-root delegated
Restart=always
RestartSec=1
# The agent gives each execution a cgroup below this unit's.
Delegate=yes
TasksMax=infinity
# Each execution holds several of the agent's descriptors. Commands may not pass the hard limit either.
LimitNOFILE=1024:524288
# An execution that runs out of memory must not take the agent with it.
OOMPolicy=continue
# The agent gets SIGTERM alone, and stops its executions itself.
KillMode=mixed

[Install]
WantedBy=multi-user.target
`;

export const OPENRC_SERVICE = `#!/sbin/openrc-run
description="guestwire agent"
supervisor=supervise-daemon
command=${BUNDLE_HOME}/bin/guestwire-init
command_args=--service
error_log=/dev/console
respawn_delay=1
respawn_max=0
retry=TERM/10/KILL/5

depend() {
	need localmount
	after cgroups modules
}
`;

export const INITTAB_ENTRY = `::respawn:${BUNDLE_HOME}/bin/guestwire-init --service`;
