//go:build !unix

package hostfs

import "io/fs"

// These systems do not say, so each file is taken for a plain one.

func linkCount(fs.FileInfo) uint64 { return 1 }

func allocatedBytes(info fs.FileInfo) int64 { return info.Size() }

func ownerOf(fs.FileInfo) (uid, gid int) { return -1, -1 }
