// The names on which guestwire-init and the launcher must agree with TypeScript code: the code that builds a bundle, the
// code that boots a guest, and the agent. `npm run generate` copies them to TypeScript.
#pragma once

// Paths within a bundle.
#define LAUNCHER "bin/guestwire-agent"
#define INIT "bin/guestwire-init"
// The dynamic loader. The kernel names a process after the file that it executed, so this file has the agent's name.
#define LOADER "libexec/guestwire-agent"
#define NODE "libexec/node"
#define LIBRARIES "lib"
// The keeper is at KEEPER_BEFORE_ARCH, then "x64" or "arm64", then KEEPER_AFTER_ARCH.
#define KEEPER_BEFORE_ARCH "agent/native/linux-"
#define KEEPER_AFTER_ARCH "/guestwire-keeper"

// Paths in the guest.
#define IMAGE_SETTINGS "/etc/guestwire/agent.json"
#define STATE_DIR "/run/guestwire"

// The kernel argument that describes the guest's network card. Its value is the NETWORK_FIELDS, separated by commas.
#define NETWORK_ARGUMENT "guestwire.network="
#define NETWORK_FIELDS "MAC,ADDRESS,NETMASK,GATEWAY,NAME_SERVER"
// What guestwire-init prints on the console once the card is set up. The host waits for these words.
#define NETWORK_UP_MESSAGE "the network is up"
