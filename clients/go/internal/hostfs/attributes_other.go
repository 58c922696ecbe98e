//go:build !linux

package hostfs

import (
	"errors"
	"os"
)

func copyExtendedAttributes(*os.Root, string, *os.File) error { return errors.ErrUnsupported }
