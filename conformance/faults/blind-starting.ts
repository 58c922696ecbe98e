// Faults in starting a program, and running it once. A model chose them from the specification,
// without seeing the cases.
import type { Fault } from "./fault.ts";
import { after, before, importing } from "./harness/edits.ts";

export const blindStarting: Fault[] = [
  {
    name: "hands /bin/sh the bare name of a script with no #! line that it found on PATH",
    rule: "3.2",
    caughtBy: "start/text-file-on-the-path",
    edits: [{ file: "launch.go", from: '[]string{"/bin/sh", file}', to: '[]string{"/bin/sh", argv[0]}' }],
  },
  {
    name: "remembers where on a PATH it found a command, and misses a newer one in an earlier directory",
    rule: "3.2",
    caughtBy: "start/first-on-the-path",
    edits: [
      before({ file: "launch.go", text: "// searchAndRun finds a program" }, "var foundIn = map[[3]string]string{}"),
      before(
        { file: "launch.go", text: "failure := unix.ENOENT" },
        `key := [3]string{attr.Dir, searchPath, argv[0]}
          if directory, known := foundIn[key]; known {
            if pid, err := runFile(directory+"/"+argv[0], argv, attr); err == nil {
              return pid, nil
            }
          }`,
      ),
      after({ file: "launch.go", text: "default:\n" }, "foundIn[key] = directory"),
    ],
  },
  {
    name: "ends its search of PATH at a directory that has the command's name",
    rule: "3.2",
    caughtBy: "start/first-on-the-path",
    edits: [
      after(
        { file: "launch.go", text: "case unix.EACCES:\n" },
        `if unix.Access(directory+"/"+argv[0], unix.X_OK) == nil {
            return 0, err
          }`,
      ),
    ],
  },
  {
    name: "tidies the dots out of a relative command before it checks that the file exists",
    rule: "3.3",
    caughtBy: "start/dots-as-the-kernel-reads-them",
    edits: [
      { file: "launch.go", from: 'absolute = attr.Dir + "/" + file', to: "absolute = path.Join(attr.Dir, file)" },
    ],
  },
  {
    name: "sets a new variable to the empty string, but lets no empty value replace a default",
    rule: "3.4",
    caughtBy: "start/request-overrides-every-variable",
    edits: [
      { file: "environment.go", from: '"maps"', to: '"cmp"' },
      {
        file: "environment.go",
        from: "maps.Copy(env, r.Env)",
        to: `for name, value := range r.Env {
            env[name] = cmp.Or(value, env[name])
          }`,
      },
    ],
  },
  {
    name: "leaks the descriptor with which it looked into a script that has no #! line",
    rule: "3.7",
    caughtBy: "hygiene/after-odd-jobs",
    edits: [
      {
        file: "launch.go",
        from: "opened, err := os.Open(file)",
        to: "opened, err := unix.Open(file, unix.O_RDONLY, 0)",
      },
      { file: "launch.go", from: "defer opened.Close()", to: "" },
      { file: "launch.go", from: "opened.Read(head)", to: "unix.Read(opened, head)" },
    ],
  },
  {
    name: "gives a program a socket for its input when that is open",
    rule: "3.7",
    caughtBy: "hygiene/descriptors-in-every-setting",
    edits: [
      after(
        { file: "launch.go", text: "ours, theirs, err := makePipes(r.MergeStderr)\n" },
        `if err == nil && r.OpenStdin {
            closeAll([]int{ours[0], theirs[0]})
            ends, _ := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
            ours[0], theirs[0] = ends[0], ends[1]
            unix.SetNonblock(ours[0], true)
          }`,
      ),
    ],
  },
  {
    name: "ignores SIGPIPE once a program has left input unread, and passes that on to later programs",
    rule: "3.8",
    caughtBy: "hygiene/after-odd-jobs",
    edits: [
      importing("input.go", "os/signal"),
      importing("input.go", "syscall"),
      after({ file: "input.go", text: "if err != nil || in.closed {\n" }, "signal.Ignore(syscall.SIGPIPE)"),
    ],
  },
  {
    name: "keeps PATH from a login profile for a short shell text, but not for one that it runs from a file",
    rule: "3.14",
    caughtBy: "start/long-shell-text",
    edits: [
      after({ file: "shell.go", text: 'env["_gw_file"], args[1] = e.textFile, runTextFile\n' }, "return args, nil"),
    ],
  },
  {
    name: "narrows its umask to store a long shell text, and never puts it back",
    rule: "3.15",
    caughtBy: "start/long-shell-text",
    edits: [
      importing("shell.go", "syscall"),
      before({ file: "shell.go", text: 'file, err := os.CreateTemp("", "guestwire-text-")' }, "syscall.Umask(0o077)"),
    ],
  },
  {
    name: "sets a second deadline from the timeout of a repeated start",
    rule: "4.2",
    caughtBy: "once/joining-a-running-exec",
    edits: [
      importing("registry.go", "time"),
      after(
        { file: "registry.go", text: "e := executions[request.Id]\n" },
        `if e != nil && e.command == command && request.TimeoutMs != nil && !request.NoTimeout {
            time.AfterFunc(milliseconds(*request.TimeoutMs), locked(func() {
              if !e.final() {
                e.stop(pb.StopCause_STOP_CAUSE_TIMEOUT, e.grace)
              }
            }))
          }`,
      ),
    ],
  },
  {
    name: "compares arguments after joining them with spaces",
    rule: "4.3",
    caughtBy: "once/commands-that-look-alike",
    edits: [{ file: "registry.go", from: "r.Command, r.Args, r.Cwd", to: "r.Command, fmt.Sprint(r.Args), r.Cwd" }],
  },
  {
    name: "compares an Exec's input by its length and its first 64 KiB",
    rule: "4.3",
    caughtBy: "once/commands-that-look-alike",
    edits: [
      {
        file: "registry.go",
        from: "sha256.Sum256(exec.GetStdin())",
        to: "fmt.Sprint(len(exec.GetStdin()), sha256.Sum256(exec.GetStdin()[:min(len(exec.GetStdin()), 64*kib)]))",
      },
    ],
  },
  {
    name: "leaves an id unused when its start fails for a missing directory",
    rule: "4.4",
    caughtBy: "once/repeated-failure",
    edits: [
      after(
        { file: "registry.go", text: "case e.record.Failure != nil:\n" },
        `if e.record.Failure.Detail.Step == pb.StartStep_START_STEP_CWD {
            delete(executions, request.Id)
            finished = finished[:len(finished)-1]
          }`,
      ),
    ],
  },
  {
    name: "forgets an early Cancel once it has turned one start away",
    rule: "4.5",
    caughtBy: "once/cancel-before-start",
    edits: [
      importing("registry.go", "slices"),
      after(
        { file: "registry.go", text: "case e.barred:\n" },
        "delete(executions, request.Id)\nfinished = slices.DeleteFunc(finished, func(other *execution) bool { return other == e })",
      ),
    ],
  },
  {
    name: "forgets an id that was cancelled before its start when it drops the record",
    rule: "4.7",
    caughtBy: "limits/max-finished",
    edits: [
      {
        file: "retention.go",
        from: "expired[id] = e.started()",
        to: `if !e.barred {
            expired[id] = e.started()
          }`,
      },
    ],
  },
  {
    name: "ends the owner's stream before it refuses a takeover whose cursor is past the log",
    rule: "4.8",
    caughtBy: "once/beyond-what-was-seen",
    edits: [
      {
        file: "stream.go",
        from: 'e.endOwnersStream(pb.ErrorCode_ERROR_CODE_ALREADY_ATTACHED, "another owner has taken it over")',
        to: "",
      },
      after(
        { file: "stream.go", text: "func (e *execution) takeOver(r *pb.StreamRequest) error {\n" },
        `if e.checkEpoch(r.OwnerEpoch) == nil {
            e.endOwnersStream(pb.ErrorCode_ERROR_CODE_ALREADY_ATTACHED, "another owner has taken it over")
          }`,
      ),
    ],
  },
];
