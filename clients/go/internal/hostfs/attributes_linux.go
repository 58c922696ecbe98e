package hostfs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

const aclAttribute = "system.posix_acl_access"

// The first would give the guest's content special rights, and the others are hashes of the old content.
var notForNewContent = []string{"security.capability", "security.ima", "security.evm"}

// copyExtendedAttributes gives a file the extended attributes, and so the ACL, of the one at name, and no others.
func copyExtendedAttributes(root *os.Root, name string, draft *os.File) error {
	// The old file is reached through its directory, since the user may have no right to open it.
	directory, err := root.Open(path.Dir(name))
	if err != nil {
		return err
	}
	defer directory.Close()
	from := fmt.Sprintf("/proc/self/fd/%d/%s", directory.Fd(), path.Base(name))
	to := fmt.Sprintf("/proc/self/fd/%d", draft.Fd())
	list, err := bytesOf(func(room []byte) (int, error) { return syscall.Listxattr(from, room) })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	names := strings.Split(string(list), "\x00")
	// Setting the ACL changes the mode, and may take away the right to set the others, so it comes last.
	if index := slices.Index(names, aclAttribute); index >= 0 {
		names = append(slices.Delete(names, index, index+1), aclAttribute)
	} else if _, err := attributeOf(to, aclAttribute); err == nil && syscall.Removexattr(to, aclAttribute) != nil {
		// A new file inherits its directory's default ACL, which the old one does not have.
		return fs.ErrPermission
	}
	for _, each := range names {
		if each == "" || slices.Contains(notForNewContent, each) {
			continue
		}
		value, err := attributeOf(from, each)
		if err != nil {
			return err
		}
		// A user may not set a security label, but the new file often has the right one already.
		if present, err := attributeOf(to, each); err == nil && bytes.Equal(present, value) {
			continue
		}
		if err := syscall.Setxattr(to, each, value, 0); err != nil {
			return err
		}
	}
	return nil
}

func attributeOf(path, name string) ([]byte, error) {
	return bytesOf(func(room []byte) (int, error) { return syscall.Getxattr(path, name, room) })
}

// bytesOf asks for the size, and then for the bytes.
func bytesOf(ask func(room []byte) (int, error)) ([]byte, error) {
	size, err := ask(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	room := make([]byte, size)
	size, err = ask(room)
	return room[:max(0, size)], err
}
