package guestwire_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"guestwire.example/guestwire"
)

var directions = []guestwire.Direction{guestwire.SyncIn, guestwire.SyncOut}

func TestKeepInSyncFollowsOneFileAndEndsInEveryWay(t *testing.T) {
	for _, direction := range directions {
		for _, ending := range []string{"break", "context", "close"} {
			vm, ctx := connect(t)
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			from, to := writeFile(t.TempDir()+"/file", "one"), t.TempDir()+"/new/"
			next, stop := iter.Pull2(vm.Files.KeepInSync(ctx, from, to, guestwire.SyncOptions{Direction: direction}))
			defer stop()
			for _, content := range []string{"one", "two"} {
				check(os.Rename(writeFile(from+".tmp", content), from))
				result, err, _ := next()
				equal(t, must(result, err).Sent, []string{"file"})
				equal(t, string(must(os.ReadFile(to+"file"))), content)
			}
			if ending == "break" {
				continue
			}
			time.AfterFunc(20*time.Millisecond, map[string]func(){"context": cancel, "close": func() { vm.Close() }}[ending])
			_, err, _ := next()
			fails(t, err, guestwire.ErrAborted)
		}
	}
}

func TestSyncSaysWhatIsWrongWithItsInput(t *testing.T) {
	vm, ctx := connect(t)
	from, to := t.TempDir(), t.TempDir()
	for words, options := range map[string]guestwire.SyncOptions{
		"Direction":     {Direction: "up"},
		"one line":      {Exclude: []string{"a\nb"}},
		"match nothing": {Exclude: []string{"secrets["}},
	} {
		fails(t, errorOf(vm.Files.Sync(ctx, from, to, options)), guestwire.ErrInvalidArgument, words)
	}
	for _, direction := range directions {
		fails(t, errorOf(vm.Files.Sync(ctx, from+"/missing", to, guestwire.SyncOptions{Direction: direction})), guestwire.ErrNotFound, fs.ErrNotExist)
	}
}

// agreeWithGit checks that a sync picks the same files as git does. Each round writes random .gitignore files at three
// depths, and does a dry run from the repository's root and from a folder in it.
func agreeWithGit(t *testing.T, rounds uint64) {
	vm, ctx := connect(t)
	root, nowhere := t.TempDir(), t.TempDir()+"/new"
	git := func(dir string, args ...string) string {
		cmd := exec.Command("git", args...)
		cmd.Dir = dir
		return runOnHost(t, cmd, "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_SYSTEM=/dev/null", "XDG_CONFIG_HOME="+nowhere)
	}
	git(root, "init", "--template=")
	for _, folder := range []string{"", "/a", "/a/a", "/a/b", "/a/b/a", "/b", "/b/é"} {
		check(os.MkdirAll(root+folder, 0o755))
		for _, name := range []string{"ab", "a.c", "é.c", "\xff", "a ", "!a", "#a", "*"} {
			writeFile(root+folder+"/"+name, "")
		}
	}
	parts := []string{"a", "b", "*", "**", "?", "??", "a*", "*.c", "[ab]", "[!a]*", "é", "\xff", `a\ `, `\!a`, `\#a`, `\*`, "[[:alpha:]]b", "a["}
	for seed := range rounds {
		dice := rand.New(rand.NewPCG(seed, 0))
		pick := func(from ...string) string { return from[dice.IntN(len(from))] }
		var written []string
		for _, folder := range []string{"", "/a", "/a/b"} {
			rules := pick("", "", "\ufeff")
			for range dice.IntN(4) {
				rules += pick("", "", "!") + pick("", "", "/") + pick("", "", pick(parts...)+"/") + pick(parts...) + pick("", "", "/", " ") + pick("\n", "\r\n")
			}
			writeFile(root+folder+"/.gitignore", rules)
			written = append(written, rules)
		}
		for _, top := range []string{root, root + "/a"} {
			wanted := strings.FieldsFunc(git(top, "ls-files", "-z", "--others", "--exclude-standard"), func(r rune) bool { return r == 0 })
			// If the rules ignore the synced folder itself, git lists nothing, but a sync still sends the folder that
			// it was asked for. The two cannot be compared then.
			if top != root && len(wanted) == 0 {
				continue
			}
			slices.Sort(wanted)
			options := guestwire.SyncOptions{Direction: directions[seed%2], DryRun: true, Exclude: []string{"/.git"}}
			if got := must(vm.Files.Sync(ctx, top, nowhere, options)).Sent; !slices.Equal(got, wanted) {
				t.Fatalf("under the rules %q, from %s:\ngot  %q\nwant %q", written, top, got, wanted)
			}
		}
	}
}

func TestSyncIgnoresWhatGitIgnores(t *testing.T) { agreeWithGit(t, 20) }

func TestManySmallFilesAreCopiedUnderLowLimits(t *testing.T) {
	agent := ownAgent(t, "--memory-budget-bytes", "16777216")
	vm, ctx := connectWith(t, guestwire.Config{}, agent.target), t.Context()
	from, back := t.TempDir(), t.TempDir()
	for index := range 300 {
		writeFile(fmt.Sprint(from, "/", index), strings.Repeat("x", index*100))
	}
	options := guestwire.CopyOptions{Recursive: true}
	must(vm.Files.CopyIn(ctx, from, "tree", options))
	options.Glob = true
	equal(t, *must(vm.Files.CopyOut(ctx, "tree/*", back, options)), guestwire.CopyResult{Entries: 300, Bytes: 299 * 300 * 50})
	equal(t, describeTree(back)[1:], describeTree(from)[1:])

	// stat gives /proc/version a size of 0. So the copy plans to send it in a batch of small files, and then finds more
	// content than it planned for.
	must(vm.Files.CopyIn(ctx, "/proc/version", "version", guestwire.CopyOptions{}))
	must(vm.Files.CopyOut(ctx, "/proc/version", back, guestwire.CopyOptions{}))
	for _, copied := range []string{agent.dir + "/workspace/version", back + "/version"} {
		equal(t, must(os.ReadFile(copied)), must(os.ReadFile("/proc/version")))
	}
}

func TestAWatchOutlastsABusyCaller(t *testing.T) {
	t.Parallel()
	vm := connectWith(t, guestwire.Config{}, ownAgent(t, "--watch-idle-ms", "2000").target)
	dir := t.TempDir()
	watch := must(vm.Files.Watch(t.Context(), dir, guestwire.WatchOptions{}))
	defer watch.Close()
	check(os.Mkdir(dir+"/made", 0o755))
	time.Sleep(3 * time.Second)
	equal(t, must(watch.Next(t.Context())).Type, guestwire.FileCreated)
}

func TestAWatchOutlastsTheContextOfOneWait(t *testing.T) {
	vm, _ := connect(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	dir := t.TempDir()
	watch := must(vm.Files.Watch(ctx, dir, guestwire.WatchOptions{}))
	short, stop := context.WithTimeout(ctx, 20*time.Millisecond)
	defer stop()
	fails(t, errorOf(watch.Next(short)), guestwire.ErrAborted, context.DeadlineExceeded)
	check(os.Mkdir(dir+"/\xff", 0o755))
	event := must(watch.Next(ctx))
	equal(t, event, guestwire.FileEvent{Type: guestwire.FileCreated, Path: "\xff", IsDir: true, Cursor: watch.Cursor()})
	cancel()
	fails(t, errorOf(watch.Next(t.Context())), guestwire.ErrAborted, context.Canceled)

	closed := must(vm.Files.Watch(t.Context(), dir, guestwire.WatchOptions{}))
	time.AfterFunc(20*time.Millisecond, func() { closed.Close() })
	equal(t, errorOf(closed.Next(t.Context())), io.EOF)
}
