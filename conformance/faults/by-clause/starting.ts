import type { Fault } from "../fault.ts";
import { after, at, before } from "./insertions.ts";

/** Faults against section 3 of the specification: starting. */
export const startingFaults: Fault[] = [
  {
    name: "gives the path that it found as argv[0]",
    rule: "3.1",
    caughtBy: "start/argument-vector",
    edits: [after(at.RUN_FILE, "argv = append([]string{file}, argv[1:]...)")],
  },
  {
    name: "cleans cwd as text",
    rule: "3.3",
    caughtBy: "start/cwd-as-the-kernel-reads-it",
    edits: [before(at.LAUNCH, "attr.Dir = path.Clean(attr.Dir)")],
  },
  {
    name: "cleans the program's path as text",
    rule: "3.2",
    caughtBy: "start/path-through-a-link",
    edits: [after(at.RUN_FILE, "file = path.Clean(file)")],
  },
  {
    name: "skips an empty entry of PATH",
    rule: "3.2",
    caughtBy: "start/first-on-the-path",
    edits: [after(at.SEARCH, 'searchPath = strings.Trim(searchPath, ":")')],
  },
  {
    name: "looks in cwd after PATH",
    rule: "3.2",
    caughtBy: "start/nowhere-but-on-the-path",
    edits: [after(at.SEARCH, 'searchPath += ":."')],
  },
  {
    name: "gives sh the name of a text file, and not its path",
    rule: "3.2",
    caughtBy: "start/text-file-on-the-path",
    edits: [after({ file: "launch.go", from: "if err == unix.ENOEXEC && isText(absolute) {" }, "file = argv[0]")],
  },
  {
    name: "passes a variable twice",
    rule: "3.4",
    caughtBy: "start/request-overrides-every-variable",
    edits: [
      before(
        at.LAUNCH,
        `if _, asked := r.Env["HOME"]; asked {
          attr.Env = append([]string{"HOME=" + workspace}, attr.Env...)
        }`,
      ),
    ],
  },
  {
    name: "expands variables in values",
    rule: "3.4",
    caughtBy: "start/variables-that-look-alike",
    edits: [
      after(
        { file: "environment.go", from: "maps.Copy(env, r.Env)" },
        `for name, value := range r.Env {
          env[name] = strings.ReplaceAll(value, "$PATH", env["PATH"])
        }`,
      ),
    ],
  },
  {
    name: "sets no LOGNAME",
    rule: "3.4",
    caughtBy: "start/variables-of-the-guest",
    edits: [before({ file: "environment.go", from: "maps.Copy(env, r.Env)" }, 'delete(env, "LOGNAME")')],
  },
  {
    name: "leaves a made-up id out of GUESTWIRE_EXECUTION",
    rule: "3.5",
    caughtBy: "start/execution-variable",
    edits: [
      after(
        { file: "environment.go", from: 'env[executionVariable] = instanceID + "/" + r.Id' },
        `if r.GeneratedId {
          env[executionVariable] = instanceID + "/"
        }`,
      ),
    ],
  },
  {
    name: "gives a streamed program a group but no session",
    rule: "3.6",
    caughtBy: "hygiene/own-session",
    edits: [
      before(
        at.LAUNCH,
        `if e.result == nil {
          attr.Sys = &syscall.SysProcAttr{Setpgid: true}
        }`,
      ),
    ],
  },
  {
    name: "leaves open input non-blocking",
    rule: "3.7",
    caughtBy: "hygiene/descriptors-in-every-setting",
    edits: [
      before(
        at.LAUNCH,
        `if r.OpenStdin {
          unix.SetNonblock(theirs[0], true)
        }`,
      ),
    ],
  },
  {
    name: "keeps the umask that made its socket private",
    rule: "3.15",
    caughtBy: "hygiene/umask",
    edits: [after({ file: "main.go", from: "unix.Umask(umask)" }, "unix.Umask(0o177)")],
  },
  {
    name: "keeps the pipes of a program that it has stopped",
    rule: "3.7",
    caughtBy: "hygiene/nothing-left-of-any-ending",
    edits: [
      before(
        { file: "output.go", from: "unix.Close(pipe.fd)" },
        `if e.stopped {
          unix.FcntlInt(uintptr(pipe.fd), unix.F_DUPFD_CLOEXEC, 0)
        }`,
      ),
    ],
  },
  {
    name: "reports every errno of a program as ENOENT or EACCES",
    rule: "3.9",
    caughtBy: "start-failure/program-under-a-file",
    edits: [
      after(
        { file: "launch.go", from: "errno, _ := errors.AsType[syscall.Errno](err)" },
        `if step == pb.StartStep_START_STEP_PROGRAM && errno != unix.EACCES {
          errno = unix.ENOENT
        }`,
      ),
    ],
  },
  {
    name: "lets a variable of one start stay for the next",
    rule: "3.13",
    caughtBy: "start/each-in-its-own-setting",
    edits: [
      before(
        { file: "environment.go", from: "maps.Copy(env, r.Env)" },
        `maps.Copy(earlier, r.Env)
        maps.Copy(env, earlier)`,
      ),
      before({ file: "environment.go", from: "func environment(" }, "var earlier = map[string]string{}"),
    ],
  },
  {
    name: "lets a program inherit another's input",
    rule: "3.7",
    caughtBy: "start/end-of-input-is-its-own",
    edits: [
      after(
        { file: "launch.go", from: "e.openInput(ours[0])" },
        `if r.OpenStdin {
          unix.FcntlInt(uintptr(ours[0]), unix.F_SETFD, 0)
        }`,
      ),
    ],
  },
  {
    name: "quotes a PATH for the shell with apostrophes",
    rule: "3.14",
    caughtBy: "start/shell-text-with-an-awkward-path",
    edits: [
      {
        file: "shell.go",
        from: "wanted, restorePath+args[1]",
        to: 'wanted, "_gw_path=\'"+wanted+"\'; "+restorePath+args[1]',
      },
    ],
  },
  {
    name: "puts a line of its own before a shell text",
    rule: "3.14",
    caughtBy: "start/shell-text-changes-nothing-else",
    edits: [{ file: "shell.go", from: "wanted, restorePath+args[1]", to: 'wanted, restorePath+"\\n"+args[1]' }],
  },
  {
    name: "ignores SIGPIPE once it has streamed",
    rule: "3.8",
    caughtBy: "hygiene/state-in-every-setting",
    edits: [
      before(
        at.LAUNCH,
        `if r.OpenStdin {
          signal.Ignore(unix.SIGPIPE)
        }`,
      ),
    ],
  },
];
