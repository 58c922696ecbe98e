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
	// User runs every line.
	User string
	// Shell is a POSIX shell. Default: bash if the guest has it, and otherwise /bin/sh. Only bash's functions carry over.
	Shell string
	// Dir is absolute. Default: the workspace.
	Dir string
	// Env holds variables as "NAME=value".
	Env []string
	// NoLogin leaves the login profile unread.
	NoLogin bool
}

// A Session carries a shell's directory, variables and functions from one line to the next. It is stored state and no
// process: each line is an execution of its own, so nothing that ends a line ends the session. The fields are those of
// the moment when it was opened or listed.
type Session struct {
	Name, User, Shell string
	// Dir is where the next line begins.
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

// CloseSession forgets a session. Its lines that are running go on. An unknown name is no error.
func (vm *VM) CloseSession(ctx context.Context, name string) error {
	err := change(ctx, vm.channel, vm.channel.sessions.CloseSession, &pb.CloseSessionRequest{Name: name})
	if err == nil {
		vm.unnamedSessions.remove(name)
	}
	return err
}

// Line returns a Cmd that runs shell text in the session. Set its Background for a server or the like.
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

// moveIntoSession makes a start a line of the command's session, whose own shell takes the place of the one in Args.
func (c *Cmd) moveIntoSession(request *pb.SpawnRequest) error {
	request.Session = &pb.SessionLine{Name: c.Session, Background: c.Background}
	if !c.ShellText || c.Script != nil {
		return nil
	}
	if len(c.Args) != 3 || c.Args[0] != "/bin/sh" || c.Args[1] != "-lc" {
		return invalid("Args", "cannot choose the shell of a line in a Session: set Shell or NoLogin when the session is opened")
	}
	// Not nil even for an empty line, which would otherwise be no line at all.
	request.Session.Line = append([]byte{}, c.Args[2]...)
	request.Command, request.CommandBytes, request.Args, request.ArgsBytes, request.ShellText = "", nil, nil, nil, false
	return nil
}
