/** Resource limits by the kernel's names, such as "nofile". An absent value means unlimited. */
export type NamedRlimits = Readonly<Record<string, { soft?: bigint; hard?: bigint }>>;

/** What a command or a file call gets where its request leaves a choice open. */
export interface Defaults {
  env: Readonly<Record<string, string>>;
  /** Empty means the user that the agent itself runs as. */
  user: string;
  /** The working directory of commands, and the base of relative paths. */
  workspace: string;
  rlimits?: NamedRlimits;
}
