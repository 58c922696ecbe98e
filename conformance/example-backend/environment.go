// This file puts a program's environment together. Nothing in it comes from the backend's own.
// Rules: 3.4, 3.5.

package main

import (
	"maps"
	"os"
	"strconv"
	"strings"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const executionVariable = "GUESTWIRE_EXECUTION"

func environment(r *pb.SpawnRequest) map[string]string {
	env := map[string]string{
		"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
		"HOME": workspace,
		"LANG": "C.UTF-8",
	}
	for _, line := range readLines("/etc/passwd") {
		if user := strings.Split(line, ":"); len(user) == 7 && user[2] == strconv.Itoa(os.Getuid()) {
			env["USER"], env["LOGNAME"], env["SHELL"] = user[0], user[0], user[6]
			break
		}
	}
	for _, file := range []string{"/etc/locale.conf", "/etc/environment", "/etc/default/locale"} {
		for _, line := range readLines(file) {
			name, value, found := strings.Cut(strings.TrimPrefix(line, "export "), "=")
			if found && variableForm.MatchString(name) {
				env[name] = unquote(value)
			}
		}
	}
	maps.Copy(env, r.Env)
	env[executionVariable] = instanceID + "/" + r.Id
	return env
}

// readLines gives a file's lines without the space around them, and none if the file cannot be read.
func readLines(file string) (lines []string) {
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\uFEFF")) {
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

func unquote(value string) string {
	if last := len(value) - 1; last > 0 && value[0] == value[last] && (value[0] == '"' || value[0] == '\'') {
		return value[1:last]
	}
	return value
}
