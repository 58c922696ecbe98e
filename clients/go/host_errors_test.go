package guestwire

import (
	"cmp"
	"io/fs"
	"syscall"
	"testing"

	"guestwire.example/guestwire/internal/tables"
)

// syncError classifies the host's errors with the standard library's fs.ErrNotExist and its like, which also cover
// Windows. This test keeps the outcome in step with the table that the other clients use.
func TestAnErrnoOnTheHostGetsTheSameCodeAsInOtherClients(t *testing.T) {
	for errno := syscall.Errno(1); errno < 256; errno++ {
		want := cmp.Or(Code(tables.CodeOfErrno[errno]), ErrIOFailed)
		if errno == syscall.ENOTEMPTY {
			// This is the one difference: Go counts ENOTEMPTY as fs.ErrExist.
			want = ErrAlreadyExists
		}
		if got := syncError(t.Context(), &fs.PathError{Op: "open", Path: "a", Err: errno}).Code; got != want {
			t.Errorf("errno %d (%v): got %s, want %s", errno, errno, got, want)
		}
	}
}
