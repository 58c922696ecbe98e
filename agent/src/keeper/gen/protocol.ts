// @generated from agent/keeper/protocol.h, which explains each name, by "npm run generate".
export const PROTOCOL_VERSION = 1 as const;
export const MAX_MESSAGE_WORDS = 16384 as const;
export const MAX_MESSAGE_DESCRIPTORS = 250 as const;
export const SOCKET_VARIABLE = "GUESTWIRE_KEEPER_SOCKET" as const;
export const COMMAND_PREFIX = "GUESTWIRE_KEEPER_ARG_" as const;
export const REQUEST = {
  "hello": 1,
  "ready": 2,
  "update": 3,
  "sync": 4,
  "signal": 5,
  "findOrphans": 6,
  "reapOrphans": 7,
  "setCommand": 8,
  "notifyInit": 9,
  "beginStop": 10,
  "stopped": 11
} as const;
export const CHANGE = {
  "hold": 1,
  "drop": 2,
  "forget": 3
} as const;
export const EVENT = {
  "reply": 1,
  "held": 2,
  "ended": 3,
  "orphanEnded": 4,
  "stop": 5,
  "reload": 6
} as const;
export const ENDING_FIELD = {
  "kind": 0,
  "pid": 1,
  "code": 2,
  "status": 3,
  "userMs": 4,
  "systemMs": 5,
  "atMs": 6,
  "hasOrphans": 7
} as const;
