//go:build !unix

package launcher

import (
	"errors"
	"os"
	"os/exec"
)

func startTethered(*exec.Cmd) (*os.File, error) { return nil, errors.ErrUnsupported }

func killGroup(*os.Process) {}
