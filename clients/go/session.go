package guestwire

import (
	"cmp"
	"context"
	"time"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// SessionOptions says which session to open, and how a new one begins.
type SessionOptions struct {
	// Name lets any client join the session, which then stays until it is closed. Default: a random one, and
	// [VM.Dispose] closes the session.
	Name string
	// User is the user that runs every line: a name or uid, with an optional ":group".
	User string
	// Shell is a POSIX shell. Default: bash if the guest has it, and otherwise /bin/sh. Only bash keeps functions.
	Shell string
	// Dir is the working directory of the first line, as an absolute path. Default: the workspace.
	Dir string
	// Env holds variables as "NAME=value".
	Env []string
	// NoLogin stops the shell from reading the login profiles.
	NoLogin bool
}

// A Session carries a shell's directory, variables and functions from one line to the next. It is stored state, not a
// process: each line is an execution of its own, so stopping a line never ends the session. The fields describe the
// session as it was when it was opened or listed.
type Session struct {
	Name, User, Shell string
	// Dir is the working directory of the next line.
	Dir               string
	CreatedAt, UsedAt time.Time

	vm *VM
}

// OpenSession creates a session, or joins the one that has the name.
func (vm *VM) OpenSession(ctx context.Context, options SessionOptions) (*Session, error) {
	env, err := wireEnv(options.Env)
	if err != nil {
		return nil, err
	}
	ch := vm.channel
	request := &pb.OpenSessionRequest{
		Name: cmp.Or(options.Name, newID()), GeneratedName: options.Name == "",
		User: options.User, Shell: options.Shell, Cwd: options.Dir, Env: env, NoLogin: options.NoLogin,
	}
	retries := ch.newRetries()
	response, err := call(ctx, ch, ch.sessions.OpenSession, request, callOptions{retries: retries})
	if request.GeneratedName && retries.inDoubt() {
		vm.unnamedSessions.add(request.Name, func(ctx context.Context) error { return vm.CloseSession(ctx, request.Name) })
	}
	if err != nil {
		return nil, err
	}
	if response.Session.GetName() != request.Name {
		return nil, brokenReply("it answered about another session than %s", request.Name)
	}
	return vm.toSession(response.Session), nil
}

// Sessions returns every session, oldest first.
func (vm *VM) Sessions(ctx context.Context) (sessions []*Session, err error) {
	response, err := call(ctx, vm.channel, vm.channel.sessions.ListSessions, &pb.ListSessionsRequest{}, callOptions{})
	for _, each := range response.GetSessions() {
		sessions = append(sessions, vm.toSession(each))
	}
	return sessions, err
}

// CloseSession discards a session's state. Lines that are still running continue. An unknown name is not an error.
func (vm *VM) CloseSession(ctx context.Context, name string) error {
	err := change(ctx, vm.channel, vm.channel.sessions.CloseSession, &pb.CloseSessionRequest{Name: name})
	if err == nil {
		vm.unnamedSessions.remove(name)
	}
	return err
}

// Line returns a Cmd that runs a shell line in the session. For a long-running line such as a server, set Background.
func (s *Session) Line(ctx context.Context, line string) *Cmd {
	cmd := s.vm.Shell(ctx, line)
	cmd.Session = s.Name
	return cmd
}

// Close is [VM.CloseSession] for this session.
func (s *Session) Close(ctx context.Context) error {
	return s.vm.CloseSession(ctx, s.Name)
}

func (vm *VM) toSession(from *pb.Session) *Session {
	return &Session{
		Name: from.Name, User: from.User, Shell: from.Shell, Dir: from.Cwd,
		CreatedAt: toTime(from.CreatedAt), UsedAt: toTime(from.UsedAt), vm: vm,
	}
}

// moveIntoSession turns a start into a line of the Cmd's session. The session's own shell replaces the one in Args.
func (c *Cmd) moveIntoSession(request *pb.SpawnRequest) error {
	request.Session = &pb.SessionLine{Name: c.Session, Background: c.Background}
	if !c.ShellText || c.Script != nil {
		return nil
	}
	if len(c.Args) != 3 || c.Args[0] != "/bin/sh" || c.Args[1] != "-lc" {
		return invalid("Args", "cannot choose the shell of a line in a Session: set Shell or NoLogin when the session is opened")
	}
	// Line must not be nil even if the line is empty, since nil means that there is no line.
	request.Session.Line = append([]byte{}, c.Args[2]...)
	request.Command, request.CommandBytes, request.Args, request.ArgsBytes, request.ShellText = "", nil, nil, nil, false
	return nil
}
