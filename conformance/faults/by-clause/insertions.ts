import type { Edit } from "../fault.ts";

/** A piece of the example backend's source. */
type Place = Omit<Edit, "to">;

/** The places at which several faults insert their code. */
export const at = {
  VALIDATE_START: { file: "validate.go", from: "func validateStart(r *pb.SpawnRequest) error {" },
  SPAWN: {
    file: "calls.go",
    from: "func (service) Spawn(ctx context.Context, r *pb.SpawnRequest) (*pb.SpawnResponse, error) {",
  },
  EXEC: {
    file: "exec.go",
    from: "func (service) Exec(ctx context.Context, exec *pb.ExecRequest) (*pb.ExecResponse, error) {",
  },
  ACK: {
    file: "calls.go",
    from: "func (service) Ack(ctx context.Context, r *pb.AckRequest) (*pb.AckResponse, error) {",
  },
  GET: { file: "calls.go", from: "func (service) Get(_ context.Context, r *pb.GetRequest) (*pb.GetResponse, error) {" },
  RUN_FILE: {
    file: "launch.go",
    from: "func runFile(file string, argv []string, attr *syscall.ProcAttr) (int, error) {",
  },
  LAUNCH: { file: "launch.go", from: 'pid, err = searchAndRun(argv, env["PATH"], attr)' },
  SEARCH: {
    file: "launch.go",
    from: "func searchAndRun(argv []string, searchPath string, attr *syscall.ProcAttr) (int, error) {",
  },
  FINGERPRINT: {
    file: "registry.go",
    from: "func fingerprint(r *pb.SpawnRequest, exec *pb.ExecRequest) [sha256.Size]byte {",
  },
  CANCEL: {
    file: "calls.go",
    from: "func (service) Cancel(ctx context.Context, r *pb.CancelRequest) (*pb.CancelResponse, error) {",
  },
  TOKEN_CHECK: { file: "server.go", from: 'if token != "" && !authorized {' },
} satisfies Record<string, Place>;

export function before(place: Place, code: string): Edit {
  return { ...place, to: `${code}\n${place.from}` };
}

export function after(place: Place, code: string): Edit {
  return { ...place, to: `${place.from}\n${code}` };
}
