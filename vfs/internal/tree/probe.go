package tree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Tick is more than the step of the clock that the kernel stamps files with.
const Tick = 20 * time.Millisecond

// Traits says how far a file system can be relied on to reveal changes.
type Traits struct {
	// Times says that every write, through mmap too, moves a file's ctime, in steps below Tick.
	Times bool
	// Events says that inotify hears of every write.
	Events bool
}

// Probe tries out the file system of dir, and fails if it can't hold a workspace.
func Probe(dir string, owner Owner) (Traits, error) {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return Traits{}, failed("statfs", dir, err)
	}
	var traits Traits
	const zfs = 0x2fc12fc1
	switch uint32(fs.Type) {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, zfs:
		traits.Events = true
	}

	root, err := Open(dir, owner)
	if err != nil {
		return traits, err
	}
	defer func() { _ = root.Close() }()
	file, err := root.Create("probe", FileMode)
	if err != nil {
		return traits, err
	}
	defer func() { _ = root.Remove("probe") }()
	_, err = file.Write([]byte{1})
	if err = errors.Join(err, file.Close()); err != nil {
		return traits, err
	}
	if err := root.Chmod("probe", FileMode); err != nil {
		return traits, fmt.Errorf("%w (is /proc mounted?)", err)
	}
	if other, _ := root.Stat("PROBE"); other.Kind != None {
		return traits, errors.New("its file system ignores letter case, so two names could be one file; use a Linux one such as ext4")
	}
	traits.Times = mappedWritesMoveTime(filepath.Join(dir, "probe"))
	return traits, nil
}

// Full reports whether the file system has next to no room for a user who isn't root.
func (r *Root) Full() bool {
	const slack = 4 << 20 // A file system refuses writes a little before its count reaches zero.
	var fs unix.Statfs_t
	return unix.Fstatfs(r.levels[0].fd, &fs) == nil && fs.Blocks > 0 && fs.Bavail*uint64(fs.Bsize) < slack
}

// mappedWritesMoveTime reads a page before it writes it, which is what tmpfs fails to notice.
func mappedWritesMoveTime(path string) bool {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	page, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(page) }()
	first := page[0]
	before, errBefore := Identify(path)
	time.Sleep(Tick)
	page[0] = first + 1
	after, errAfter := Identify(path)
	return errBefore == nil && errAfter == nil && after.CTime != before.CTime && after.CTime%1e9 != 0
}
