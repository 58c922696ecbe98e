package guestwire_test

import (
	"encoding/hex"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"guestwire.example/guestwire"
)

func TestCopyOutLeavesEachFileItsOwnACL(t *testing.T) {
	vm, ctx := connect(t)
	from, to, other := t.TempDir(), t.TempDir(), t.TempDir()+"/other"
	// An ACL in the kernel's binary form: the owner and user 61234 may do everything, and the group nothing.
	const acl = "0200000001000700ffffffff0200070032ef000004000000ffffffff10000700ffffffff20000000ffffffff"
	acls := map[string]string{"/plain": acl, "/linked": acl, "/running": acl, "/bare": ""}
	check(exec.Command("cp", "/bin/sleep", to+"/running").Run())
	for name, each := range acls {
		if writeFile(from+name, "new"); name != "/running" {
			writeFile(to+name, "old")
		}
		if each != "" {
			check(syscall.Setxattr(to+name, "system.posix_acl_access", must(hex.DecodeString(each)), 0))
		}
	}
	check(syscall.Setxattr(to, "system.posix_acl_default", must(hex.DecodeString(acl)), 0))
	check(os.Link(to+"/linked", other))
	running := &exec.Cmd{Path: to + "/running", Args: []string{"sleep", "600"}}
	check(running.Start())
	defer running.Wait()
	defer running.Process.Kill()

	must(vm.Files.CopyOut(ctx, from+"/.", to, guestwire.CopyOptions{Recursive: true}))
	for name, each := range acls {
		room := make([]byte, 256)
		size, _ := syscall.Getxattr(to+name, "system.posix_acl_access", room)
		equal(t, []string{string(must(os.ReadFile(to + name))), hex.EncodeToString(room[:max(0, size)])}, []string{"new", each})
	}
	equal(t, string(must(os.ReadFile(other))), "old")
}
