package guestwire_test

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"guestwire.example/guestwire"
)

var longAgo = time.Date(2001, 2, 3, 4, 5, 6, 0, time.UTC)

func TestFilesAgreeWithPackageOS(t *testing.T) {
	vm, ctx := connect(t)
	dir := t.TempDir()
	path := dir + "/\xff"
	check(vm.Files.WriteFile(ctx, path, []byte("content"), 0o640))
	check(vm.Files.Chmod(ctx, path, 0o750|fs.ModeSetgid))
	check(vm.Files.SetModTime(ctx, path, longAgo))
	check(vm.Files.Symlink(ctx, "\xff", dir+"/link"))
	check(vm.Files.Mkdir(ctx, dir+"/folder", 0o777|fs.ModeSticky))
	check(syscall.Mkfifo(dir+"/fifo", 0o600))
	entries := must(vm.Files.ReadDir(ctx, dir))
	equal(t, len(entries), 4)
	for _, entry := range entries {
		host := must(os.Lstat(dir + "/" + entry.Name()))
		equal(t, []any{entry.Mode(), entry.Size(), entry.ModTime().Unix()}, []any{host.Mode(), host.Size(), host.ModTime().Unix()})
	}
	equal(t, must(vm.Files.Stat(ctx, dir+"/link")).String(), "grwxr-x--- 7 2001-02-03 04:05:06 link")
	equal(t, must(vm.Files.Lstat(ctx, dir+"/link")).LinkTarget(), "\xff")
	check(iotest.TestReader(must(vm.Files.Open(ctx, path)), []byte("content")))

	fails(t, vm.Files.RenameExclusive(ctx, path, dir+"/link"), guestwire.ErrAlreadyExists, fs.ErrExist)
	fails(t, vm.Files.Remove(ctx, dir+"/missing"), guestwire.ErrNotFound, fs.ErrNotExist)
	check(vm.Files.RemoveAll(ctx, dir+"/missing"))
}

func TestFilesOfEverySizeAroundAPiece(t *testing.T) {
	vm, ctx := connect(t)
	path := t.TempDir() + "/file"
	for _, size := range []int{0, 1<<20 - 1, 1 << 20, 1<<20 + 1, 5 << 20} {
		data := randomBytes(size)
		equal(t, must(vm.Files.Write(ctx, path, iotest.DataErrReader(bytes.NewReader(data)), guestwire.WriteOptions{})).Size(), int64(size))
		equal(t, bytes.Equal(must(vm.Files.ReadFile(ctx, path)), data), true)
	}
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(into []byte) (int, error) { return read(into) }

func TestAWriteThatFailsLeavesTheOldContent(t *testing.T) {
	vm, _ := connect(t)
	dir := t.TempDir()
	path := writeFile(dir+"/file", "old")
	for _, size := range []int{10, 3 << 20} {
		broken := io.MultiReader(bytes.NewReader(make([]byte, size)), iotest.ErrReader(io.ErrUnexpectedEOF))
		equal(t, errorOf(vm.Files.Write(t.Context(), path, broken, guestwire.WriteOptions{})), io.ErrUnexpectedEOF)

		ctx, cancel := context.WithCancel(t.Context())
		cancelling := io.MultiReader(bytes.NewReader(make([]byte, size)), readerFunc(func(into []byte) (int, error) {
			cancel()
			return len(into), nil
		}))
		fails(t, errorOf(vm.Files.Write(ctx, path, cancelling, guestwire.WriteOptions{})), guestwire.ErrAborted, context.Canceled)
	}
	equal(t, string(must(os.ReadFile(path))), "old")
	equal(t, len(must(os.ReadDir(dir))), 1)
	equal(t, must(vm.Stats(t.Context())).Agent.Uploads, 0)
}

func TestAFileThatIsClosedEarlyIsNoEnd(t *testing.T) {
	vm, ctx := connect(t)
	file := must(vm.Files.Open(ctx, writeFile(t.TempDir()+"/file", strings.Repeat("x", 8<<20))))
	check(file.Close())
	fails(t, errorOf(io.ReadAll(file)), fs.ErrClosed)
}

func describeTree(top string) (lines []string) {
	check(filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		line := strings.TrimPrefix(path, top) + " " + info.Mode().String()
		if info.Mode().IsRegular() {
			line += " " + string(must(os.ReadFile(path)))
		}
		if target, err := os.Readlink(path); err == nil {
			line += " " + target
		} else {
			line += info.ModTime().Truncate(time.Second).String()
		}
		lines = append(lines, line)
		return err
	}))
	return lines
}

func TestATreeSurvivesTheTripInAndOut(t *testing.T) {
	vm, ctx := connect(t)
	source, guest, back := t.TempDir()+"/tree", t.TempDir(), t.TempDir()
	check(os.MkdirAll(source+"/a/empty", 0o750))
	check(os.Chmod(writeFile(source+"/a/run", "#!/bin/sh"), 0o755))
	check(os.Chtimes(writeFile(source+"/\xff", strings.Repeat("x", 1<<21)), longAgo, longAgo))
	check(os.Symlink("/no/such", source+"/link"))
	check(os.Chtimes(source+"/a", longAgo, longAgo))
	fails(t, errorOf(vm.Files.CopyIn(ctx, source, guest, guestwire.CopyOptions{})), guestwire.ErrInvalidArgument, "Recursive")

	var last guestwire.CopyProgress
	options := guestwire.CopyOptions{Recursive: true, OnProgress: func(progress guestwire.CopyProgress) { last = progress }}
	want := guestwire.CopyResult{Entries: 6, Bytes: 1<<21 + 9}
	for range 2 {
		equal(t, *must(vm.Files.CopyIn(ctx, source, guest, options)), want)
		equal(t, *must(vm.Files.CopyOut(ctx, guest+"/tree", back, options)), want)
		equal(t, describeTree(back+"/tree"), describeTree(source))
	}
	equal(t, last, guestwire.CopyProgress{Entries: 6, TotalEntries: 6, Bytes: want.Bytes, TotalBytes: want.Bytes})

	must(vm.Files.CopyOut(ctx, guest+"/tree/.", back+"/renamed/", options))
	equal(t, describeTree(back+"/renamed"), describeTree(source))
	must(vm.Files.CopyIn(ctx, source+"/a/run", guest+"/one", options))
	must(vm.Files.CopyOut(ctx, guest+"/one", back+"/two", options))
	equal(t, describeTree(back+"/two"), describeTree(source+"/a/run"))
}

func TestCopyOutWritesThroughNoLinkAndMakesNoSetuid(t *testing.T) {
	vm, ctx := connect(t)
	guest, host, options := t.TempDir(), t.TempDir(), guestwire.CopyOptions{Recursive: true}
	check(os.Chmod(writeFile(guest+"/file", "new"), 0o755|fs.ModeSetuid))
	check(syscall.Mkfifo(guest+"/fifo", 0o600))
	check(os.Symlink(writeFile(host+"/precious", "old"), host+"/file"))
	equal(t, must(vm.Files.CopyOut(ctx, guest+"/.", host, options)).Skipped, []string{guest + "/./fifo"})
	equal(t, string(must(os.ReadFile(host+"/precious"))), "old")
	equal(t, must(os.Lstat(host+"/file")).Mode(), 0o755)

	check(os.MkdirAll(guest+"/folder/inner", 0o755))
	check(os.Symlink(".", host+"/folder"))
	equal(t, os.IsExist(errorOf(vm.Files.CopyOut(ctx, guest+"/.", host, options))), true)
	equal(t, os.IsNotExist(errorOf(os.Lstat(host+"/inner"))), true)
}
