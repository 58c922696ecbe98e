package hostfs

import (
	"io/fs"
	"syscall"
	"time"
)

// changeTime is the time of a file's last change that no program can set back.
func changeTime(info fs.FileInfo) time.Time {
	return time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix())
}
