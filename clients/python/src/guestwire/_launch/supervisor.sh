# Runs a launcher, and stops it when the calling client asks for that or dies.
#
# The source of this file is in the Python client. `npm run generate` copies it into the Go client.
#
# Usage: sh -c "$this_text" NAME GRACE_SECONDS COMMAND...
#
# The client starts this shell in a new session, so signals for the client's process group do not reach it. The shell's
# stdin is a socket to the client. A line or an end of file on that socket means "stop the launcher", and the kernel
# supplies the end of file if the client dies. The launcher's exit status is written back as a line. The socket closes
# once the whole process group has been killed.
#
# Signals go only to this shell's own process group, whose id cannot be reused while the sender is a member.

grace=$1
shift
exec 8<&0 </dev/null
trap '' HUP INT TERM PIPE

# Copies output to the client. Once the client is gone, it discards the output, so that SIGPIPE does not kill a launcher
# that is cleaning up.
relay() {
  cat -u 2>/dev/null
  cat >/dev/null
}

# Waits for a stop request. A fork of the client can keep the socket open after the client has died, so this also polls
# the client's pid.
await_caller() {
  {
    (read -r _ <&8; echo) &
    (while kill -0 "$PPID"; do sleep 1; done; echo) &
  } | read -r _
}

# Prints the /proc/PID/stat path of each live member of the group that does not ignore SIGINT.
list_interruptible() {
  for stat in $(grep -lsE "$living_member" /proc/[0-9]*/stat); do
    if grep -qs '^SigIgn:.*[014589cd]$' "${stat%/stat}/status"; then echo "$stat"; fi
  done
}

# Sends SIGINT, as Ctrl-C would. A shell's background jobs ignore SIGINT, so SIGTERM follows as soon as every process
# that does not ignore it has ended. Without Linux's /proc, as on macOS, SIGTERM comes after the grace period.
end_launcher() {
  living_member="\) [^Z] [0-9]+ $$ "
  interruptible=$(list_interruptible)
  kill -INT 0
  (sleep "$grace"; kill -TERM 0; sleep 5; kill -KILL 0) &
  if grep -qsE "$living_member" "/proc/$$/stat"; then
    while grep -qsE "$living_member" /dev/null $interruptible; do sleep 0.1; done
    kill -TERM 0
  fi
}

# Replaces this subshell with the launcher. The watcher that waits for a stop request starts only after signals are
# enabled here, so even an immediate request is not lost. It is forked twice, so that the launcher has no child that it
# did not start.
become_launcher() {
  trap - HUP INT TERM PIPE
  (
    trap '' HUP INT TERM PIPE
    exec >/dev/null 2>&1 3>&-
    (await_caller; end_launcher) &
  )
  exec "$@" 8<&-
}

# The relays end once the launcher, and every process that inherited its output, has ended. Descriptor 3 stays open in
# the launcher, so a job whose output was redirected is waited for too. Descriptors are moved with exec, because any
# other redirection makes the shell keep a copy, through which the watcher would hold the relays open.
(
  exec 3>&1
  (exec 2>&1 >&3; (become_launcher "$@"); echo "$?" >&8) | relay >&2
) | relay
kill -KILL 0
