// @generated from agent/init/shared.h, which explains each name, by "npm run generate".
export const LAUNCHER = "bin/guestwire-agent" as const;
export const INIT = "bin/guestwire-init" as const;
export const LOADER = "libexec/guestwire-agent" as const;
export const NODE = "libexec/node" as const;
export const LIBRARIES = "lib" as const;
export const KEEPER_BEFORE_ARCH = "agent/native/linux-" as const;
export const KEEPER_AFTER_ARCH = "/guestwire-keeper" as const;
export const IMAGE_SETTINGS = "/etc/guestwire/agent.json" as const;
export const STATE_DIR = "/run/guestwire" as const;
export const NETWORK_ARGUMENT = "guestwire.network=" as const;
export const NETWORK_FIELDS = "MAC,ADDRESS,NETMASK,GATEWAY,NAME_SERVER" as const;
export const NETWORK_UP_MESSAGE = "the network is up" as const;
