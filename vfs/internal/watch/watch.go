// Package watch collects inotify events for many trees with one inotify instance. It says which names
// were touched, or that it can't tell.
package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A write through mmap shows only as IN_CLOSE_WRITE.
	writes = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB
	names  = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO

	// maxTouched bounds a set's memory. Past it, looking at everything costs little more.
	maxTouched = 20_000
)

// ErrFull means that no more watches may be added.
var ErrFull error = unix.ENOSPC

// Watcher is one inotify instance. T identifies what is watched.
type Watcher[T comparable] struct {
	file  *os.File
	fd    int
	limit int
	stop  chan struct{}
	done  chan struct{}

	mu      sync.Mutex
	buffer  []byte
	watches map[int32]target[T]
	// losses counts the times that the kernel dropped events, which may have been any set's.
	losses   int
	removals int
	closed   bool
}

type target[T comparable] struct {
	set  *Set[T]
	item T
}

// New starts a watcher of at most limit inodes; 0 means three quarters of what the kernel allows.
func New[T comparable](limit int) (*Watcher[T], error) {
	if limit == 0 {
		text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
		allowed, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			allowed = 8192
		}
		limit = allowed / 4 * 3
	}
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("start inotify: %w", err)
	}
	w := &Watcher[T]{
		file: os.NewFile(uintptr(fd), "inotify"), fd: fd, limit: limit,
		stop: make(chan struct{}), done: make(chan struct{}),
		buffer: make([]byte, 64<<10), watches: map[int32]target[T]{},
	}
	go w.run()
	return w, nil
}

// run keeps the kernel's queue from overflowing while a busy command runs.
func (w *Watcher[T]) run() {
	defer close(w.done)
	conn, err := w.file.SyscallConn()
	for err == nil {
		err = conn.Read(func(uintptr) bool {
			w.mu.Lock()
			defer w.mu.Unlock()
			return w.drain()
		})
		// Events left in the queue for a moment are merged, and read in bulk.
		select {
		case <-w.stop:
			return
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Close stops the watcher. Its sets then report that they can't tell.
func (w *Watcher[T]) Close() error {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	close(w.stop)
	err := w.file.Close()
	<-w.done
	return err
}

// Usage says how many watches there are, and how many there may be.
func (w *Watcher[T]) Usage() (used, limit int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.watches), w.limit
}

// drain reports whether it read anything.
func (w *Watcher[T]) drain() (read bool) {
	const longestEvent = unix.SizeofInotifyEvent + unix.NAME_MAX + 1
	// A command that never rests must not hold the lock for ever: stop once what was queued is read.
	queued := -1
	for !w.closed && queued != 0 {
		n, err := unix.Read(w.fd, w.buffer)
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case errors.Is(err, unix.EAGAIN):
			return read
		case err != nil:
			w.losses++
			return read
		}
		read = true
		w.dispatch(w.buffer[:n])
		if n <= len(w.buffer)-longestEvent {
			return true
		}
		if queued > 0 {
			queued = max(queued-n, 0)
		} else if queued, err = unix.IoctlGetInt(w.fd, unix.TIOCINQ); err != nil {
			w.losses++
			return true
		}
	}
	return read
}

func (w *Watcher[T]) dispatch(events []byte) {
	for len(events) > 0 {
		wd, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(events[12:]))
		name := bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")
		events = events[end:]
		if mask&unix.IN_Q_OVERFLOW != 0 {
			w.losses++
		}
		if t, ok := w.watches[wd]; ok {
			t.set.note(Place[T]{t.item, string(name)}, mask)
			if mask&unix.IN_IGNORED != 0 {
				delete(w.watches, wd)
			}
		}
	}
}

// Place is a name in a watched folder or, with no name, the watched thing itself.
type Place[T comparable] struct {
	Item T
	Name string
}

// Events is what happened to a set.
type Events[T comparable] struct {
	// Touched holds true for a place that may have another inode now, and false for one only written.
	Touched map[Place[T]]bool
	// Lost means that Touched is incomplete.
	Lost bool
	// Fleeting means that a hard link may have been made, written through and removed. Only a watch on
	// the file itself hears of that; its folder's watch doesn't.
	Fleeting bool
}

// Set is the watches of one tree.
type Set[T comparable] struct {
	w       *Watcher[T]
	events  Events[T]
	arrived map[Place[T]]bool
	losses  int
}

// NewSet makes an empty set.
func (w *Watcher[T]) NewSet() *Set[T] { return &Set[T]{w: w} }

func (s *Set[T]) note(place Place[T], mask uint32) {
	if s.events.Lost {
		return
	}
	if len(s.events.Touched) >= maxTouched {
		s.events, s.arrived = Events[T]{Lost: true}, nil
		return
	}
	if s.events.Touched == nil {
		s.events.Touched, s.arrived = map[Place[T]]bool{}, map[Place[T]]bool{}
	}
	s.events.Touched[place] = s.events.Touched[place] || mask&(names|unix.IN_IGNORED|unix.IN_UNMOUNT) != 0

	const arrives = unix.IN_CREATE | unix.IN_MOVED_TO
	newFolder := mask&unix.IN_CREATE != 0 && mask&unix.IN_ISDIR != 0
	if newFolder || mask&(arrives|unix.IN_DELETE) != 0 && s.arrived[place] {
		s.events.Fleeting = true
	}
	if mask&arrives != 0 {
		s.arrived[place] = true
	}
}

// Add watches the inode at address, which may be a link, as item. It takes over any earlier watch of it.
func (s *Set[T]) Add(address string, item T) (int32, error) {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	if s.w.closed {
		return 0, os.ErrClosed
	}
	wd, err := unix.InotifyAddWatch(s.w.fd, address, writes|names|unix.IN_DONT_FOLLOW)
	if err != nil {
		return 0, err
	}
	if _, known := s.w.watches[int32(wd)]; !known && len(s.w.watches) >= s.w.limit {
		_, _ = unix.InotifyRmWatch(s.w.fd, uint32(wd))
		return 0, ErrFull
	}
	s.w.watches[int32(wd)] = target[T]{s, item}
	return int32(wd), nil
}

// Remove ends a watch, unless another item has taken it over.
func (s *Set[T]) Remove(wd int32, item T) {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	if s.w.closed || s.w.watches[wd] != (target[T]{s, item}) {
		return
	}
	delete(s.w.watches, wd)
	_, _ = unix.InotifyRmWatch(s.w.fd, uint32(wd)) // It fails if the inode has just gone.
	// Each removal queues an event.
	if s.w.removals++; s.w.removals%1024 == 0 {
		s.w.drain()
	}
}

// Take returns, and forgets, all that happened before the call.
func (s *Set[T]) Take() Events[T] {
	s.w.mu.Lock()
	defer s.w.mu.Unlock()
	s.w.drain()
	events := s.events
	events.Lost = events.Lost || s.losses != s.w.losses || s.w.closed
	s.events, s.arrived, s.losses = Events[T]{}, nil, s.w.losses
	return events
}
