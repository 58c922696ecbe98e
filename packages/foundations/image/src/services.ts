// What starts the agent under each init.
import { LAUNCHER, RELOAD } from "@guestwire/protocol/bundle";
import { INIT, STATE_DIR } from "@guestwire/protocol/init";
import { BUNDLE_HOME } from "./bundle.ts";

const RELOAD_LIMIT_S = 300;

/**
 * Asks the agent to switch to the bundle that is in place, and fails if it went back: see agent/src/upgrade/switcher.ts.
 * It runs nothing from the bundle, which may be broken. The init, or `timeout`, bounds the wait.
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

/** The agent makes the cgroup "agent". Going through it fails if the rest of the path is not this unit's. */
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

# Switches to the bundle in ${BUNDLE_HOME} while commands run. It fails if the agent had to go back.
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
# The kernel puts no process in a cgroup that passes controllers down, so the unit could not start again beside those
# daemons. Turning the controllers off drops the daemons' limits, which are set again once the agent has turned them on.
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
