// What starts the agent under each init.
import { LAUNCHER, RELOAD } from "@guestwire/protocol/bundle";
import { INIT, STATE_DIR } from "@guestwire/protocol/init";
import { BUNDLE_HOME } from "./bundle.ts";

const RELOAD_LIMIT_S = 300;

/**
 * The shell steps of a service's reload. They ask the agent to switch to the installed bundle, wait for the outcome, and
 * fail if the agent rolled back (see agent/src/upgrade/switcher.ts). They run nothing from the bundle, which may be
 * broken. The wait is bounded by the init system, or by `timeout`.
 */
function reloadSteps(signalKeeper: string): string[] {
  return [
    `cd ${STATE_DIR}`,
    `rm -f ${RELOAD.outcome}`,
    `touch ${RELOAD.request}`,
    signalKeeper,
    `until test -e ${RELOAD.outcome}; do sleep 0.5; done`,
    `cat ${RELOAD.outcome}`,
    `grep -q ^${RELOAD.switched} ${RELOAD.outcome}`,
  ];
}

/** A unit's command that runs these steps until one fails. */
function shell(steps: string[]): string {
  return `/bin/sh -ec '\\\n${steps.map((step) => `  ${step}`).join("; \\\n")}'`;
}

/**
 * Changes to the unit's cgroup. The path goes through the child cgroup "agent", which the agent creates, so that `cd`
 * fails if systemctl gives an empty or a wrong path.
 */
const ENTER_CGROUP = 'cd "/sys/fs/cgroup$(systemctl show --value -p ControlGroup %n)/agent/.."';
const SAVED_LIMITS = `${STATE_DIR}/saved-limits`;

export const SYSTEMD_UNIT = `[Unit]
Description=guestwire agent
Wants=modprobe@vmw_vsock_virtio_transport.service
After=modprobe@vmw_vsock_virtio_transport.service
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStartPre=-${BUNDLE_HOME}/${INIT} --prepare
ExecStart=${BUNDLE_HOME}/${LAUNCHER} --manage-guest --state-dir ${STATE_DIR} --cgroup-root delegated
Restart=always
RestartSec=1
# The agent gives each execution a cgroup below this unit's, unless the guest has cgroup v1.
Delegate=yes
TasksMax=infinity
# Each execution holds several of the agent's descriptors. Commands may not pass the hard limit either.
LimitNOFILE=1024:524288
# An execution that runs out of memory must not take the agent with it.
OOMPolicy=continue

# Switches to the bundle in ${BUNDLE_HOME} while commands run. It fails if the agent had to roll back.
ExecReload=${shell(reloadSteps("kill -USR2 $MAINPID"))}
TimeoutStartSec=${RELOAD_LIMIT_S}

# The main process is the keeper. On SIGTERM it stops everything itself, and if it is killed, daemons are left running.
KillMode=process
# So whatever is left after a stop, such as one that timed out, is killed here.
ExecStopPost=-${shell([
  "test $SERVICE_RESULT = success || test $SERVICE_RESULT = timeout || exit 0",
  ENTER_CGROUP,
  "for pid in $(find * -name cgroup.procs -exec cat {} +); do kill -KILL $pid || true; done",
])}
# The kernel allows no process in a cgroup that has controllers enabled for its children, so the unit could not restart
# while daemons keep that cgroup alive. Disabling the controllers drops the daemons' limits, so the limits are saved
# here, and restored after the agent has enabled the controllers again.
ExecStopPost=-${shell([
  ENTER_CGROUP,
  `grep -s . */memory.max */memory.swap.max */memory.oom.group */pids.max */cpu.max >>${SAVED_LIMITS} || true`,
  "for name in $(cat cgroup.subtree_control); do echo -$name >cgroup.subtree_control; done",
])}
ExecStartPost=-${shell([
  `test -e ${SAVED_LIMITS} || exit 0`,
  ENTER_CGROUP,
  `while IFS=: read file value; do test ! -e $file || echo $value >$file || true; done <${SAVED_LIMITS}`,
  `rm ${SAVED_LIMITS}`,
])}

[Install]
WantedBy=multi-user.target
`;

export const OPENRC_SERVICE = `#!/sbin/openrc-run
description="guestwire agent"
supervisor=supervise-daemon
command=${BUNDLE_HOME}/${INIT}
command_args=--service
error_log=/dev/console
respawn_delay=1
respawn_max=0
retry=TERM/10/KILL/5
extra_started_commands=reload
description_reload="Switches to the bundle in ${BUNDLE_HOME} while commands run"

depend() {
	need localmount
	after cgroups modules
}

reload() {
	timeout ${RELOAD_LIMIT_S} sh -ec '
		${reloadSteps("supervise-daemon $RC_SVCNAME --signal USR2").join("\n\t\t")}'
}
`;

export const INITTAB_ENTRY = `::respawn:${BUNDLE_HOME}/${INIT} --service`;
