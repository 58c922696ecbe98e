// This file serves shell_text. A login profile, which often sets PATH, must not lose the one that the caller asked for,
// and the text may be longer than Linux lets an argument be.
// Rules: 3.14.

package main

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

var posixShells = []string{"sh", "ash", "dash", "bash", "ksh", "mksh", "zsh"}

// restorePath puts the caller's PATH first, and then the profile's other directories. It has no newline, so the text
// that follows it keeps its line numbers.
const restorePath = `_gw_rest=$PATH:; PATH=$_gw_path; while [ -n "$_gw_rest" ]; do ` +
	`_gw_dir=${_gw_rest%%:*}; _gw_rest=${_gw_rest#*:}; ` +
	`case :$PATH: in *:"$_gw_dir":*) ;; *) PATH=$PATH${_gw_dir:+:}$_gw_dir ;; esac; ` +
	`done; export PATH; unset _gw_path _gw_rest _gw_dir; `

// runTextFile uses eval, since the dot command would change what error messages call the text. The dot that is echoed
// keeps the text's last newlines.
const runTextFile = `_gw_text=$(command -p cat "$_gw_file" && echo .) || exit; eval "unset _gw_file _gw_text; ${_gw_text%.}"`

func validateShellText(r *pb.SpawnRequest) error {
	if !r.ShellText {
		return nil
	}
	if len(r.Args) < 2 || r.Args[0] != "-c" && r.Args[0] != "-lc" {
		return require(false, "shell_text", `come with the args "-c" or "-lc" and a text`)
	}
	return cmp.Or(withoutNUL(r.Args[1], "args"), atMost(len(r.Args[1]), "args", "max_script_bytes", limits.MaxScriptBytes))
}

// withoutShellText gives the arguments with a shell text left empty, since that has a limit of its own.
func withoutShellText(r *pb.SpawnRequest) []string {
	args := slices.Clone(r.Args)
	if r.ShellText && len(args) >= 2 {
		args[1] = ""
	}
	return args
}

// shellArgs gives the arguments that run a shell text, and adds to env what they need.
func (e *execution) shellArgs(r *pb.SpawnRequest, env map[string]string) ([]string, error) {
	args := slices.Clone(r.Args)
	if !slices.Contains(posixShells, path.Base(r.Command)) {
		return args, nil
	}
	if len(args[1]) > int(limits.MaxArgBytes) {
		file, err := os.CreateTemp("", "guestwire-text-")
		if err != nil {
			return nil, err
		}
		e.textFile = file.Name()
		_, err = file.WriteString(args[1])
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		env["_gw_file"], args[1] = e.textFile, runTextFile
	}
	if wanted, asked := r.Env["PATH"]; asked {
		env["_gw_path"], args[1] = wanted, restorePath+args[1]
	}
	return args, nil
}
