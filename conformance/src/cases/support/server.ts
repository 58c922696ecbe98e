import { randomInt } from "node:crypto";
import type { Context } from "../../case.ts";

/** A random port below Linux's ephemeral range, so that it is probably free. */
export const unusedPort = (): number => randomInt(10_000, 32_000);

// Debian always has Perl, and an image without it most often has BusyBox.
const PERL = `use IO::Socket::INET; $SIG{CHLD} = "IGNORE";
  $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1", LocalPort => $ARGV[0], Listen => 16) or exit 1;
  while (1) {
    $peer = $server->accept or next;
    if (!fork) { $SIG{CHLD} = "DEFAULT"; open STDIN, "<&", $peer; open STDOUT, ">&", $peer; exec "sh", $ARGV[1] }
    close $peer;
  }`;
const LISTEN = `printf '%s\\n' "$2" > "server-$1"
  if command -v perl > /dev/null; then perl -e "$3" "$1" "server-$1" > /dev/null &
  elif command -v busybox > /dev/null; then busybox nc -ll -p "$1" 127.0.0.1 -e sh "server-$1" > /dev/null &
  else echo lacking; exit; fi
  until ls -l "/proc/$!/fd" 2> /dev/null | grep -q socket && grep -qi ":$(printf %04x "$1") 00000000:0000 0A" /proc/net/tcp
  do kill -0 $! 2> /dev/null || { echo taken; exit; }; sleep 0.05; done`;

/** Starts a server on the guest's loopback that runs `script` for each connection, as its stdin and stdout. */
export async function startServer(t: Context, script: string, wanted?: number): Promise<number> {
  for (let tries = 0; tries < 5; tries++) {
    const port = wanted ?? unusedPort();
    const outcome = (await t.run(LISTEN, String(port), script, PERL)).trim();
    if (outcome === "lacking") t.unsupported("the guest has neither perl nor busybox, to be a server");
    if (outcome === "") return port;
  }
  return t.fail("a server in the guest", "one that listens", "none");
}

/**
 * A Perl server for the port or socket path in its argument. It forks workers that outlive their connections and
 * inherit the listening socket.
 */
export const SERVER = `use IO::Socket; $SIG{CHLD} = "IGNORE";
  $server = $ARGV[0] =~ /^\\d+$/ ? IO::Socket::INET->new(LocalAddr => "127.0.0.1", LocalPort => $ARGV[0], Listen => 16)
    : IO::Socket::UNIX->new(Local => $ARGV[0], Listen => 16);
  $server or print STDERR "the address is in use\\n" and exit 98;
  while (1) { $peer = $server->accept or next; fork or sleep 600 and exit }`;
/** For `t.sh(SERVE, address, SERVER)`, so that the server is a program of its own. It needs perl. */
export const SERVE = 'perl -e "$2" "$1"';
