package guestwire_test

import (
	"testing"

	"guestwire.example/guestwire"
)

func TestTextThatIsNotUTF8ArrivesUnchangedOrIsRefused(t *testing.T) {
	vm, ctx := connect(t)
	const raw = "a\xff\xed\xa0\x80"
	equal(t, string(must(vm.Command(ctx, "printf", "%s", raw).Output())), raw)
	shell := vm.Shell(ctx, "printf %s '"+raw+"'")
	shell.Args[1] = "-c"
	equal(t, string(must(shell.Output())), raw)
	for name, change := range map[string]func(*guestwire.Cmd){
		"Env":        func(cmd *guestwire.Cmd) { cmd.Env = []string{"A=" + raw} },
		"Labels":     func(cmd *guestwire.Cmd) { cmd.Labels = map[string]string{"a": raw} },
		"User":       func(cmd *guestwire.Cmd) { cmd.User = raw },
		"ScriptArgs": func(cmd *guestwire.Cmd) { cmd.ScriptArgs = []string{raw} },
	} {
		t.Run(name, func(t *testing.T) {
			captured, streamed := vm.Script(ctx, ":"), vm.Script(ctx, ":")
			change(captured)
			change(streamed)
			fails(t, errorOf(captured.Capture()), guestwire.ErrInvalidArgument, "UTF-8")
			fails(t, streamed.Run(), guestwire.ErrInvalidArgument, "UTF-8")
		})
	}
}
