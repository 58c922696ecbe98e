package guestwire_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

const manualProgram = `package main

import ("context"; "errors"; "fmt"; "io"; "net"; "net/http"; "os"; "os/exec"; "strings"; "guestwire.example/guestwire")

func check(err error) { if err != nil { panic(err) } }

func main() {
	ctx, target := context.Background(), os.Getenv("GUESTWIRE_TARGET")
	vm, err := guestwire.Connect(ctx, target)
	check(err)
	defer vm.Dispose(ctx)
`

func codeBlocks(page, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(must(os.ReadFile(page))), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// runInNewModule runs a program in a new module, which installs the client as the README says. It builds with -race, as
// the tests are built, so that it can reuse their packages from Go's build cache.
func runInNewModule(t *testing.T, program, target string) (output string) {
	dir := t.TempDir()
	check(os.WriteFile(dir+"/main.go", []byte(program), 0o644))
	for _, args := range [][]string{
		{"mod", "init", "example.com/app"},
		{"mod", "edit", "-replace", "guestwire.example/guestwire=" + repository + "/clients/go"},
		{"mod", "tidy"},
		{"run", "-race", "."},
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir = dir
		output = runOnHost(t, cmd, "GUESTWIRE_TARGET="+target, "GORACE=atexit_sleep_ms=0")
	}
	return output
}

func TestANewModuleRunsTheReadmesExample(t *testing.T) {
	t.Parallel()
	equal(t, runInNewModule(t, codeBlocks("README.md", "go")[0], shared.target), codeBlocks("README.md", "text")[0])
}

func TestTheManualsExamplesPrintWhatTheirCommentsSay(t *testing.T) {
	t.Parallel()
	examples := codeBlocks(repository+"/docs/go.md", "go")
	program := manualProgram + "{\n" + strings.Join(examples, "fmt.Print(\"\\x00\")\n}\n{\n") + "}\n}\n"
	// The agent passes this process's PATH to its commands, because some examples run node.
	agent := ownAgent(t, "--env-file", writeFile(t.TempDir()+"/env", "PATH="+os.Getenv("PATH")+"\n"))
	outputs := strings.Split(runInNewModule(t, program, agent.target), "\x00")
	for index, example := range examples {
		for _, comment := range regexp.MustCompile(`\) // (.*)`).FindAllStringSubmatch(example, -1) {
			if !strings.Contains(outputs[index], comment[1]) {
				t.Errorf("example %d printed %q, not %s", index+1, outputs[index], comment[1])
			}
		}
	}
}

func writeFile(path, content string) string {
	check(os.WriteFile(path, []byte(content), 0o644))
	return path
}
