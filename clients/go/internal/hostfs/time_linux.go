package hostfs

import (
	"io/fs"
	"syscall"
	"time"
)

// changeTime returns the file's ctime, which unlike the modification time cannot be set back by a program.
func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
