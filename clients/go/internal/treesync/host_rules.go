package treesync

// This file finds the text of git's ignore rules on the host, as the agent does in the guest.

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"guestwire.example/guestwire/internal/hostfs"
	"guestwire.example/guestwire/internal/tables"
)

// rulesIn returns what [Listing.Rules] holds.
func rulesIn(folder string, isRepository bool) (lines []byte, err error) {
	if isRepository {
		if lines, err = readRegular(commonGitFolder(folder)+"/info/exclude", os.Stat); err != nil {
			return nil, err
		}
	}
	// As in git, a .gitignore that is a symbolic link is ignored.
	own, err := readRegular(folder+"/"+ignoreFile, os.Lstat)
	return slices.Concat(lines, []byte("\n"), own), err
}

// commonGitFolder returns the folder with the repository's own files. In a submodule or a linked working tree, .git is
// a file that says where that is.
func commonGitFolder(root string) string {
	follow := func(from, file, prefix string) (string, bool) {
		text, _ := readRegular(from+"/"+file, os.Stat)
		path, found := strings.CutPrefix(strings.TrimRight(string(text), "\r\n"), prefix)
		if !filepath.IsAbs(path) {
			path = from + "/" + path
		}
		return path, found && len(text) > 0
	}
	folder, isPointer := follow(root, gitFolder, "gitdir: ")
	if !isPointer {
		folder = root + "/" + gitFolder
	}
	if common, isLinked := follow(folder, "commondir", ""); isLinked {
		return common
	}
	return folder
}

func parentsOf(top string) ([]Parent, error) {
	path, err := filepath.EvalSymlinks(top)
	if err == nil && !filepath.IsAbs(path) {
		// Resolve again from the working directory, whose own path may contain links.
		var here string
		if here, err = os.Getwd(); err == nil {
			path, err = filepath.EvalSymlinks(here + string(filepath.Separator) + path)
		}
	}
	if err != nil {
		return nil, err
	}
	var below []string
	for ; filepath.Dir(path) != path; path = filepath.Dir(path) {
		below = append(below, path)
		if _, err := os.Lstat(filepath.Join(filepath.Dir(path), gitFolder)); err != nil {
			continue
		}
		parents := make([]Parent, len(below))
		slices.Reverse(below)
		for index, child := range below {
			parents[index].Child = filepath.Base(child)
			if parents[index].Rules, err = rulesIn(filepath.Dir(child), index == 0); err != nil {
				return nil, err
			}
		}
		return parents, nil
	}
	return nil, nil
}

// readRegular returns a small file without its byte order mark, and nothing if no regular file is at the path.
func readRegular(path string, stat func(string) (fs.FileInfo, error)) ([]byte, error) {
	if info, err := stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, unlessMissing(err)
	}
	source, err := hostfs.OpenSource(path)
	if err != nil {
		return nil, unlessMissing(err)
	}
	defer source.Close()
	content, err := io.ReadAll(io.LimitReader(source, tables.MaxRulesBytes+1))
	if len(content) > tables.MaxRulesBytes {
		return nil, &fs.PathError{Op: "read", Path: path, Err: syscall.EFBIG}
	}
	return bytes.TrimPrefix(content, []byte("\ufeff")), err
}
