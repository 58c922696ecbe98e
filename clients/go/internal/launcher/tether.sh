# Runs a launcher, and ends it when its caller says so or is gone. The Python and Go clients each ship this same file.
#
# Usage: sh -c "$this_text" NAME GRACE_SECONDS COMMAND...
#
# The caller starts this shell in a session of its own, so no signal for the caller's process group reaches it. Its stdin
# is a socket. The end of that input asks for the launcher's end, and the kernel ends it if the caller dies. The launcher's
# exit status is written back as a line, and the socket closes once the whole process group has been killed.
#
# Signals go only to this shell's own group, whose id cannot pass to a stranger while the sender is a member.

grace=$1
shift
exec 8<&0 </dev/null
trap '' HUP INT TERM PIPE

# Passes output on. Once the caller is gone it discards it, so that SIGPIPE does not kill a launcher that is tidying up.
relay() {
  cat -u 2>/dev/null
  cat >/dev/null
}

# A fork of the caller can hold the socket open after the caller's death, so the caller's pid is watched as well.
await_caller() {
  {
    (read -r _ <&8; echo) &
    (while kill -0 "$PPID"; do sleep 1; done; echo) &
  } | read -r _
}

# The /proc/PID/stat file of each living member of the group that does not ignore SIGINT.
list_interruptible() {
  for stat in $(grep -lsE "$living_member" /proc/[0-9]*/stat); do
    if grep -qs '^SigIgn:.*[014589cd]$' "${stat%/stat}/status"; then echo "$stat"; fi
  done
}

# Sends SIGINT, as Ctrl-C would. A shell's background jobs ignore that signal, so SIGTERM follows once all who heed it have
# ended. Where /proc cannot tell, as on macOS, SIGTERM waits for the end of the grace.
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

# The watcher starts only when this subshell can be interrupted, so the earliest request is not missed. It is forked twice,
# so that the launcher has no child that it did not start.
become_launcher() {
  trap - HUP INT TERM PIPE
  (
    trap '' HUP INT TERM PIPE
    exec >/dev/null 2>&1 3>&-
    (await_caller; end_launcher) &
  )
  exec "$@" 8<&-
}

# The relays end when the launcher and all that inherited its output have ended. Descriptor 3 stays open in the launcher,
# so that a job whose output was redirected is waited for too. Descriptors are moved with exec, since any other redirection
# makes the shell keep a copy, through which the watcher would hold the relays open.
(
  exec 3>&1
  (exec 2>&1 >&3; (become_launcher "$@"); echo "$?" >&8) | relay >&2
) | relay
kill -KILL 0
