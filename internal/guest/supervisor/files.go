package supervisor

import (
	"golang.org/x/sys/unix"
)

func openDir(parent int, name string) (int, error) {
	return unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// openOptional returns -1 for a file that this kernel or runtime lacks. Calls on that fail harmlessly.
func openOptional(path string, mode int) int {
	fd, err := unix.Open(path, mode|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1
	}
	return fd
}

func closeAll(fds ...int) {
	for _, fd := range fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
}

// readNames returns the next names in an open folder, and none at its end.
func readNames(dir int, buf []byte) ([]string, error) {
	for {
		n, err := unix.Getdents(dir, buf)
		if n <= 0 {
			return nil, err
		}
		if _, _, names := unix.ParseDirent(buf[:n], -1, nil); len(names) > 0 {
			return names, nil
		}
	}
}

// numericNames lists the processes, threads or descriptors in a folder of /proc.
func numericNames(path string) []int {
	dir := openOptional(path, unix.O_RDONLY|unix.O_DIRECTORY)
	defer closeAll(dir)
	var buf [4096]byte
	var numbers []int
	for {
		names, _ := readNames(dir, buf[:]) // they come and go
		if len(names) == 0 {
			return numbers
		}
		for _, name := range names {
			if name[0] >= '0' && name[0] <= '9' {
				numbers = append(numbers, int(number(name)))
			}
		}
	}
}
