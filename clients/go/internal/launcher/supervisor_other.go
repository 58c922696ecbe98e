//go:build !unix

package launcher

import (
	"errors"
	"os"
	"os/exec"
)

func startSupervisor(*exec.Cmd) (*os.File, error) { return nil, errors.ErrUnsupported }

func killGroup(*os.Process) {}
