//go:build !unix

package hostfs

import "io/fs"

// These systems report no link counts, blocks or owners, so every file counts as dense and singly linked.

func linkCount(fs.FileInfo) uint64 { return 1 }

func allocatedBytes(info fs.FileInfo) int64 { return info.Size() }

func ownerOf(fs.FileInfo) (uid, gid int) { return -1, -1 }
