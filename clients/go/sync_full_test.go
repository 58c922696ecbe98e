//go:build full

package guestwire_test

import "testing"

func TestFullSyncIgnoresWhatGitIgnores(t *testing.T) { agreeWithGit(t, 1000) }
