//go:build unix

package hostfs

import (
	"io/fs"
	"syscall"
)

func linkCount(info fs.FileInfo) uint64 { return uint64(info.Sys().(*syscall.Stat_t).Nlink) }

func allocatedBytes(info fs.FileInfo) int64 { return int64(info.Sys().(*syscall.Stat_t).Blocks) * 512 }

func ownerOf(info fs.FileInfo) (uid, gid int) {
	status := info.Sys().(*syscall.Stat_t)
	return int(status.Uid), int(status.Gid)
}
