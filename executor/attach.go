package executor

import (
	"encoding/binary"
	"io"
	"strings"
)

const maxComplaint = 300

// attachReader reads a container's stdout from the engine's multiplexed stream. Unlike stdcopy, it
// needs no goroutine and pipe on every command's path.
type attachReader struct {
	r io.Reader
	// left is what remains of the current piece of stdout.
	left   int64
	header [8]byte
	stderr strings.Builder
}

func (a *attachReader) Read(p []byte) (int, error) {
	const stdout = 1
	for a.left == 0 {
		if _, err := io.ReadFull(a.r, a.header[:]); err != nil {
			return 0, err
		}
		size := int64(binary.BigEndian.Uint32(a.header[4:]))
		if a.header[0] == stdout {
			a.left = size
			continue
		}
		keep := min(size, int64(maxComplaint-a.stderr.Len()))
		if _, err := io.CopyN(&a.stderr, a.r, keep); err != nil {
			return 0, err
		}
		if _, err := io.CopyN(io.Discard, a.r, size-keep); err != nil {
			return 0, err
		}
	}
	n, err := a.r.Read(p[:min(int64(len(p)), a.left)])
	a.left -= int64(n)
	return n, err
}

// complaint is the start of what the supervisor wrote to stderr.
func (a *attachReader) complaint() string { return strings.TrimSpace(a.stderr.String()) }
