//go:build !linux

package guestwire

import (
	"errors"
	"os"
)

func copyExtendedAttributes(*os.Root, string, *os.File) error { return errors.ErrUnsupported }
