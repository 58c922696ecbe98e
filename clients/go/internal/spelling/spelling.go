// Package spelling rewrites a backend's error message, replacing the schema's field names with this client's options.
package spelling

import (
	"regexp"
	"strings"
	"time"
)

// options maps each schema field that a caller can set to the name of its Go option.
var options = map[string]string{
	"abandon_after_ms": "AbandonAfter", "after_exit": "AfterExit", "all": "All", "append": "Append", "args": "Args",
	"create_parents": "CreateParents", "cursor": "Cursor", "cwd": "Dir", "depth": "Depth", "env": "Env",
	"excludes": "Exclude", "exclusive": "Exclusive", "expires_at": "ExpiresAt", "expires_in_ms": "ExpiresIn",
	"globs": "Glob", "id": "ID", "if_version": "IfVersion", "instance_id": "InstanceID", "kill_grace_ms": "KillGrace",
	"labels": "Labels", "limits.cpus": "Limits.CPUs", "limits.memory_bytes": "Limits.MemoryBytes",
	"limits.pids": "Limits.Pids", "limits.rlimits": "Limits.Rlimits", "max_bytes": "MaxBytes",
	"max_output_bytes": "MaxOutputBytes", "merge_stderr": "MergeStderr", "modified_at": "ModTime", "name": "Name",
	"new": "New", "old": "Old", "owner_key": "OwnerKey", "page_size": "PageSize", "retain_bytes": "RetainBytes",
	"script": "Script", "script_args": "ScriptArgs", "session": "Session", "session.name": "Session", "shell": "Shell",
	"shell_text": "ShellText", "stdin": "Stdin", "takeover": "Takeover", "timeout_ms": "Timeout",
	"unset_env": "UnsetEnv", "user": "User", "wait_ms": "Wait",
}

var (
	// token matches a word, or quoted text. Quoted text comes from the user, and is never rewritten.
	token  = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[\w/-]+(?:\.[\w/-]+)*(?: ms\b)?`)
	number = regexp.MustCompile(`^\d+( ms)?$`)
)

// Respell rewrites the message of an error about the given field. A field name that is also an ordinary word, such as
// "user", is replaced only if it is that field and starts the message. Milliseconds become Go durations.
func Respell(message, field string) string {
	if _, isOption := options[field]; !isOption {
		return message
	}
	aboutDuration := strings.HasSuffix(field, "_ms") && strings.HasPrefix(message, field+" ")
	first := true
	return token.ReplaceAllStringFunc(message, func(word string) string {
		opens := first
		first = false
		if option, known := options[word]; known && (strings.ContainsAny(word, "_.") || opens && word == field) {
			return option
		}
		if aboutDuration && number.MatchString(word) {
			if duration, err := time.ParseDuration(strings.TrimSuffix(word, " ms") + "ms"); err == nil {
				return duration.String()
			}
		}
		return word
	})
}
