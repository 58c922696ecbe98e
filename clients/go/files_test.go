package guestwire_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"golang.org/x/sync/errgroup"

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

func TestManyWritesAtOnceWaitTheirTurn(t *testing.T) {
	agent := ownAgent(t, "--memory-budget-bytes", "16777216", "--max-uploads", "8")
	vm := connectWith(t, guestwire.Config{}, agent.target)
	data := randomBytes(2<<20 + 1)
	var writes errgroup.Group
	for index := range 40 {
		writes.Go(func() error { return vm.Files.WriteFile(t.Context(), fmt.Sprint(index), data, 0o644) })
	}
	check(writes.Wait())
	for index := range 40 {
		equal(t, bytes.Equal(must(os.ReadFile(fmt.Sprint(agent.dir, "/workspace/", index))), data), true)
	}
}

// A deafConn drops what it reads while deaf is set.
type deafConn struct {
	net.Conn
	deaf *atomic.Bool
}

func (c deafConn) Read(into []byte) (int, error) {
	for {
		if n, err := c.Conn.Read(into); err != nil || !c.deaf.Load() {
			return n, err
		}
	}
}

func TestAMoveWhoseAnswerIsLostIsNeverMadeTwice(t *testing.T) {
	for name, each := range map[string]struct {
		idMemoryMs string
		meanwhile  func(*agent)
		want       error
	}{
		"a cut":           {"600000", func(*agent) {}, nil},
		"a restart":       {"600000", func(a *agent) { a.end(syscall.SIGKILL); a.start() }, guestwire.ErrInterrupted},
		"a long blackout": {"1000", func(*agent) { time.Sleep(1500 * time.Millisecond) }, guestwire.ErrExpired},
	} {
		t.Run(name, func(t *testing.T) {
			agent := ownAgent(t, "--id-memory-ms", each.idMemoryMs)
			link, deaf := &wire{socket: agent.socket}, new(atomic.Bool)
			dial := func(ctx context.Context) (net.Conn, error) {
				conn, err := link.dial(ctx)
				if deaf.Load() {
					return conn, err
				}
				return deafConn{conn, deaf}, err
			}
			vm := connectWith(t, guestwire.Config{Dial: dial}, agent.target)
			pending, taken := writeFile(agent.dir+"/pending", "first"), agent.dir+"/taken"
			deaf.Store(true)
			moved := make(chan error)
			go func() { moved <- vm.Files.Rename(t.Context(), pending, taken) }()
			until(func() bool { return errorOf(os.Stat(taken)) == nil })
			writeFile(pending, "second")
			each.meanwhile(agent)
			link.cut(false)
			if err := <-moved; each.want == nil {
				check(err)
			} else {
				fails(t, err, each.want, "unknown")
			}
			equal(t, string(must(os.ReadFile(taken))), "first")
			check(vm.Files.Remove(t.Context(), pending))
		})
	}
}

func TestACopyKeepsWhatExistsAndHoles(t *testing.T) {
	vm, ctx := connect(t)
	type copier = func(context.Context, string, string, guestwire.CopyOptions) (*guestwire.CopyResult, error)
	for _, copyTo := range []copier{vm.Files.CopyIn, vm.Files.CopyOut} {
		from, to := t.TempDir(), t.TempDir()
		check(os.Chmod(from, 0o755))
		check(os.Chmod(to, 0o700))
		check(os.Chmod(writeFile(from+"/private", "new"), 0o644))
		check(os.Chmod(writeFile(to+"/private", "the old content"), 0o600))
		check(os.Truncate(writeFile(from+"/holed", "start"), 32<<20))
		for range 2 {
			must(copyTo(ctx, from+"/.", to, guestwire.CopyOptions{Recursive: true}))
			equal(t, []fs.FileMode{must(os.Stat(to)).Mode().Perm(), must(os.Stat(to + "/private")).Mode()}, []fs.FileMode{0o700, 0o600})
			equal(t, string(must(os.ReadFile(to+"/private"))), "new")
			equal(t, bytes.Equal(must(os.ReadFile(to+"/holed")), must(os.ReadFile(from+"/holed"))), true)
			equal(t, must(os.Stat(to+"/holed")).Sys().(*syscall.Stat_t).Blocks < 2048, true)
			equal(t, len(must(os.ReadDir(to))), 2)
		}
	}
}

func TestALogThatGrowsIsReadThroughACut(t *testing.T) {
	agent := ownAgent(t)
	link := &wire{socket: agent.socket}
	vm := connectWith(t, guestwire.Config{Dial: link.dial}, agent.target)
	content := strings.Repeat("x", 48<<20)
	path := writeFile(agent.dir+"/log", content)
	reader := must(vm.Files.Open(t.Context(), path))
	defer reader.Close()
	log := must(os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0))
	defer log.Close()
	must(log.WriteString("more"))
	link.cut(false)
	equal(t, string(must(io.ReadAll(reader))) == content+"more", true)
}

func TestAReadOnlyTreeIsCopiedInTwice(t *testing.T) {
	vm, ctx := connect(t)
	files, from, to := vm.Files, t.TempDir(), must(os.MkdirTemp("", "guestwire-test-"))
	if os.Getuid() == 0 {
		files = files.As("61234")
	}
	t.Cleanup(func() {
		check(os.Chmod(from, 0o700))
		os.Chmod(to+"/tree", 0o700)
		check(os.RemoveAll(to))
	})
	check(os.Chmod(to, 0o777))
	check(os.Chmod(writeFile(from+"/object", "content"), 0o444))
	check(os.Chmod(from, 0o555))
	for range 2 {
		must(files.CopyIn(ctx, from+"/.", to+"/tree", guestwire.CopyOptions{Recursive: true}))
		equal(t, describeTree(to+"/tree"), describeTree(from))
	}
}

func TestCopyInNoticesAChangeAndTakesAPipe(t *testing.T) {
	vm, ctx := connect(t)
	dir := t.TempDir()
	copyDuring := func(change func(*os.File) error) error {
		file := must(os.OpenFile(writeFile(dir+"/from", strings.Repeat("x", 8<<20)), os.O_WRONLY, 0))
		defer file.Close()
		var once sync.Once
		options := guestwire.CopyOptions{OnProgress: func(guestwire.CopyProgress) { once.Do(func() { check(change(file)) }) }}
		return errorOf(vm.Files.CopyIn(ctx, dir+"/from", dir+"/to", options))
	}
	fails(t, copyDuring(func(file *os.File) error { return file.Truncate(6) }), guestwire.ErrInterrupted)
	fails(t, copyDuring(func(file *os.File) error { return errorOf(file.Write(make([]byte, 9<<20))) }), guestwire.ErrInterrupted)
	equal(t, os.IsNotExist(errorOf(os.Stat(dir+"/to"))), true)
	check(copyDuring(func(file *os.File) error { return errorOf(file.WriteAt([]byte("more"), 8<<20)) }))

	check(syscall.Mkfifo(dir+"/pipe", 0o600))
	fails(t, errorOf(vm.Files.CopyOut(ctx, dir+"/to", dir+"/pipe", guestwire.CopyOptions{})), guestwire.ErrInvalidArgument)
	go os.WriteFile(dir+"/pipe", []byte("hi"), 0)
	must(vm.Files.CopyIn(ctx, dir+"/pipe", dir+"/to", guestwire.CopyOptions{}))
	equal(t, string(must(os.ReadFile(dir+"/to"))), "hi")
}

// A crashingSource calls crash on every read after its first 2 MiB, so that the crash falls in the middle of an upload.
type crashingSource struct {
	*bytes.Reader
	crash func()
}

func (s crashingSource) Read(into []byte) (int, error) {
	if s.Size()-int64(s.Len()) > 2<<20 {
		s.crash()
	}
	return s.Reader.Read(into)
}

func TestAnUploadThatTheAgentLosesIsBegunAgainIfItCanBe(t *testing.T) {
	agent := ownAgent(t)
	vm, ctx := connectWith(t, guestwire.Config{}, agent.target), t.Context()
	data, path := randomBytes(8<<20), agent.dir+"/workspace/file"
	crashOnce := func() func() {
		return sync.OnceFunc(func() { agent.crash(must(vm.Stats(ctx)).Agent.Pid) })
	}

	stream := io.MultiReader(crashingSource{bytes.NewReader(data), crashOnce()})
	fails(t, errorOf(vm.Files.Write(ctx, path, stream, guestwire.WriteOptions{})), guestwire.ErrInterrupted)
	equal(t, len(must(os.ReadDir(filepath.Dir(path)))), 0)

	source := crashingSource{bytes.NewReader(data), crashOnce()}
	must(source.Seek(5, io.SeekStart))
	must(vm.Files.Write(ctx, path, source, guestwire.WriteOptions{Exclusive: true}))
	equal(t, bytes.Equal(must(os.ReadFile(path)), data[5:]), true)

	crash := crashOnce()
	options := guestwire.CopyOptions{OnProgress: func(progress guestwire.CopyProgress) {
		if progress.Bytes > 2<<20 {
			crash()
		}
	}}
	equal(t, must(vm.Files.CopyIn(ctx, path, "copy", options)).Bytes, int64(len(data)-5))
	equal(t, bytes.Equal(must(os.ReadFile(agent.dir+"/workspace/copy")), data[5:]), true)
	equal(t, int(must(vm.Stats(ctx)).Agent.Restarts), 3)
}
