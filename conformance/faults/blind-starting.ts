// Faults in starting a program, and running it once. A model chose them from the specification,
// without seeing the cases.
import type { Fault } from "./fault.ts";

export const blindStarting: Fault[] = [
  {
    name: "hands /bin/sh the bare name of a script with no #! line that it found on PATH",
    rule: "3.2",
    edits: [{ file: "launch.go", from: '[]string{"/bin/sh", file}', to: '[]string{"/bin/sh", argv[0]}' }],
  },
  {
    name: "remembers where on a PATH it found a command, and misses a newer one in an earlier directory",
    rule: "3.2",
    edits: [
      {
        file: "launch.go",
        from: "// searchAndRun finds a program",
        to: "var foundIn = map[[3]string]string{}\n// searchAndRun finds a program",
      },
      {
        file: "launch.go",
        from: "failure := unix.ENOENT",
        to: `key := [3]string{attr.Dir, searchPath, argv[0]}
          if directory, known := foundIn[key]; known {
            if pid, err := runFile(directory+"/"+argv[0], argv, attr); err == nil {
              return pid, nil
            }
          }
          failure := unix.ENOENT`,
      },
      { file: "launch.go", from: "default:", to: "default:\nfoundIn[key] = directory" },
    ],
  },
  {
    name: "ends its search of PATH at a directory that has the command's name",
    rule: "3.2",
    edits: [
      {
        file: "launch.go",
        from: "case unix.EACCES:",
        to: `case unix.EACCES:
          if unix.Access(directory+"/"+argv[0], unix.X_OK) == nil {
            return 0, err
          }`,
      },
    ],
  },
  {
    name: "tidies the dots out of a relative command before it checks that the file exists",
    rule: "3.3",
    edits: [
      { file: "launch.go", from: 'absolute = attr.Dir + "/" + file', to: "absolute = path.Join(attr.Dir, file)" },
    ],
  },
  {
    name: "sets a new variable to the empty string, but lets no empty value replace a default",
    rule: "3.4",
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
    edits: [
      {
        file: "launch.go",
        from: "ours, theirs, err := makePipes(r.MergeStderr)",
        to: `ours, theirs, err := makePipes(r.MergeStderr)
          if err == nil && r.OpenStdin {
            closeAll([]int{ours[0], theirs[0]})
            ends, _ := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
            ours[0], theirs[0] = ends[0], ends[1]
            unix.SetNonblock(ours[0], true)
          }`,
      },
    ],
  },
  {
    name: "ignores SIGPIPE once a program has left input unread, and passes that on to later programs",
    rule: "3.8",
    edits: [
      {
        file: "input.go",
        from: '"os"',
        to: `"os"
          "os/signal"
          "syscall"`,
      },
      {
        file: "input.go",
        from: "if err != nil || in.closed {",
        to: "if err != nil || in.closed {\nsignal.Ignore(syscall.SIGPIPE)",
      },
    ],
  },
  {
    name: "keeps PATH from a login profile for a short shell text, but not for one that it runs from a file",
    rule: "3.14",
    edits: [
      {
        file: "shell.go",
        from: 'env["_gw_file"], args[1] = e.textFile, runTextFile',
        to: 'env["_gw_file"], args[1] = e.textFile, runTextFile\nreturn args, nil',
      },
    ],
  },
  {
    name: "narrows its umask to store a long shell text, and never puts it back",
    rule: "3.15",
    edits: [
      { file: "shell.go", from: '"slices"', to: '"slices"\n"syscall"' },
      {
        file: "shell.go",
        from: 'file, err := os.CreateTemp("", "guestwire-text-")',
        to: 'syscall.Umask(0o077)\nfile, err := os.CreateTemp("", "guestwire-text-")',
      },
    ],
  },
  {
    name: "sets a second deadline from the timeout of a repeated start",
    rule: "4.2",
    edits: [
      { file: "registry.go", from: '"sync"', to: '"sync"\n"time"' },
      {
        file: "registry.go",
        from: "e := executions[request.Id]",
        to: `e := executions[request.Id]
          if e != nil && e.command == command && request.TimeoutMs != nil && !request.NoTimeout {
            time.AfterFunc(milliseconds(*request.TimeoutMs), locked(func() {
              if !e.final() {
                e.stop(pb.StopCause_STOP_CAUSE_TIMEOUT, e.grace)
              }
            }))
          }`,
      },
    ],
  },
  {
    name: "compares arguments after joining them with spaces",
    rule: "4.3",
    edits: [{ file: "registry.go", from: "r.Command, r.Args, r.Cwd", to: "r.Command, fmt.Sprint(r.Args), r.Cwd" }],
  },
  {
    name: "compares an Exec's input by its length and its first 64 KiB",
    rule: "4.3",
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
    edits: [
      {
        file: "registry.go",
        from: "case e.record.Failure != nil:",
        to: `case e.record.Failure != nil:
          if e.record.Failure.Detail.Step == pb.StartStep_START_STEP_CWD {
            delete(executions, request.Id)
            finished = finished[:len(finished)-1]
          }`,
      },
    ],
  },
  {
    name: "forgets an early Cancel once it has turned one start away",
    rule: "4.5",
    edits: [
      { file: "registry.go", from: '"sync"', to: '"slices"\n"sync"' },
      {
        file: "registry.go",
        from: "case e.barred:",
        to: `case e.barred:
          delete(executions, request.Id)
          finished = slices.DeleteFunc(finished, func(other *execution) bool { return other == e })`,
      },
    ],
  },
  {
    name: "forgets an id that was cancelled before its start when it drops the record",
    rule: "4.7",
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
    edits: [
      {
        file: "stream.go",
        from: 'e.endOwnersStream(pb.ErrorCode_ERROR_CODE_ALREADY_ATTACHED, "another owner has taken it over")',
        to: "",
      },
      {
        file: "stream.go",
        from: "func (e *execution) takeOver(r *pb.StreamRequest) error {",
        to: `func (e *execution) takeOver(r *pb.StreamRequest) error {
            if e.checkEpoch(r.OwnerEpoch) == nil {
              e.endOwnersStream(pb.ErrorCode_ERROR_CODE_ALREADY_ATTACHED, "another owner has taken it over")
            }`,
      },
    ],
  },
];
