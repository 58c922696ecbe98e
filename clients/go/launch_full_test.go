//go:build full

package guestwire_test

import (
	"os"
	"testing"
	"time"

	"guestwire.example/guestwire"
)

func TestFullALauncherThatWillNotEndIsKilled(t *testing.T) {
	t.Parallel()
	stubborn := tidyLauncher{t.TempDir()}
	line := "trap '' INT TERM; sleep 300 & echo $$ $! >" + stubborn.dir + "/pids; echo " + shared.target + "; wait"
	vm := must(guestwire.Launcher{Command: []string{"sh", "-c", line}, StopGrace: time.Second}.Launch(t.Context()))
	fails(t, vm.Dispose(t.Context()), guestwire.ErrTimedOut, "did not end within 1s and was killed")
	until(func() bool { return !stubborn.isRunning() })
}

func TestFullTheManualsLaunchRunsInARealGuest(t *testing.T) {
	dir := t.TempDir()
	check(os.WriteFile(dir+"/guestwire", []byte("#!/bin/sh\nexec node -- '"+repository+"/dist/guestwire.js' \"$@\""), 0o755))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	program := `package main
		import ("context"; "fmt"; "guestwire.example/guestwire")
		func check(err error) { if err != nil { panic(err) } }
		func main() { ctx := context.Background()
	` + codeBlocks(repository+"/docs/launchers.md", "go")[0] + "}"
	equal(t, runInNewModule(t, program, ""), "Linux\n")
}
