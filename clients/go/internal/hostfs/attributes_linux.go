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

// These are never copied. The first would give the guest's content privileges, and the others hash the old content.
var notForNewContent = []string{"security.capability", "security.ima", "security.evm"}

// copyExtendedAttributes copies the extended attributes of the file at name, including its ACL, to temp.
func copyExtendedAttributes(root *os.Root, name string, temp *os.File) error {
	// The old file is reached through its directory, since the user may have no right to open it.
	directory, err := root.Open(path.Dir(name))
	if err != nil {
		return err
	}
	defer directory.Close()
	from := fmt.Sprintf("/proc/self/fd/%d/%s", directory.Fd(), path.Base(name))
	to := fmt.Sprintf("/proc/self/fd/%d", temp.Fd())
	list, err := bytesOf(func(buffer []byte) (int, error) { return syscall.Listxattr(from, buffer) })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	} else if err != nil {
		return err
	}
	names := strings.Split(string(list), "\x00")
	// Set the ACL last, because that changes the mode, which may remove the permission to set the others.
	if index := slices.Index(names, aclAttribute); index >= 0 {
		names = append(slices.Delete(names, index, index+1), aclAttribute)
	} else if _, err := attributeOf(to, aclAttribute); err == nil && syscall.Removexattr(to, aclAttribute) != nil {
		// The new file inherited its directory's default ACL, which the old file lacks, and it could not be removed.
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
		// A user may not be allowed to set a security label, so skip an attribute that already has the right value.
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
	return bytesOf(func(buffer []byte) (int, error) { return syscall.Getxattr(path, name, buffer) })
}

// bytesOf calls ask once for the size, and again for the bytes.
func bytesOf(ask func(buffer []byte) (int, error)) ([]byte, error) {
	size, err := ask(nil)
	if err != nil || size == 0 {
		return nil, err
	}
	buffer := make([]byte, size)
	size, err = ask(buffer)
	return buffer[:max(0, size)], err
}
