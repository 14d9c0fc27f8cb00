package folder

import (
	"strings"
	"time"

	"github.com/dashback/sandbox/vfs/internal/tree"
	"github.com/dashback/sandbox/vfs/internal/watch"
)

// coverage says which inodes are watched.
type coverage uint8

const (
	coverNothing coverage = iota
	// coverFolders misses a write through a hard link, so any sign of one means a full scan.
	coverFolders
	coverAll
)

type watching struct {
	set      *watch.Set[*node]
	coverage coverage
	// pending holds the nodes whose inode may be new.
	pending []*node
	// retryAt is when to try for better coverage.
	retryAt time.Time
}

// suspect is a tree of the paths to look at.
type suspect struct {
	// deep includes everything below.
	deep  bool
	below map[string]*suspect
}

func (s *suspect) child(name string) *suspect {
	if s.below == nil {
		s.below = map[string]*suspect{}
	}
	if s.below[name] == nil {
		s.below[name] = &suspect{}
	}
	return s.below[name]
}

func (f *Folder) suspect(path string, deep bool) {
	if f.suspects == nil {
		f.suspects = &suspect{}
	}
	s := f.suspects
	for path != "" {
		var name string
		name, path, _ = strings.Cut(path, "/")
		s = s.child(name)
	}
	s.deep = s.deep || deep
}

// listen adds what the kernel has reported to the suspects. It also says whether the top folder has
// been exchanged for another, which leaves its names to be looked at by the caller.
func (f *Folder) listen() (exchanged bool, err error) {
	info, err := tree.Identify(f.dir)
	if err != nil {
		return false, err
	}
	exchanged = info.Ino != f.top.ino
	if f.coverage == coverNothing {
		f.suspect("", true)
		return exchanged, nil
	}
	events := f.set.Take()
	// An inode number can come back, but not before the old folder's watch has ended.
	exchanged = exchanged || events.Touched[watch.Place[*node]{Item: f.top}]
	if events.Lost || events.Fleeting && f.coverage != coverAll {
		f.suspect("", true)
		return exchanged, nil
	}
	for place, deep := range events.Touched {
		if place.Item.gone || exchanged && place.Item == f.top {
			continue
		}
		path := place.Item.path()
		if place.Name != "" {
			path = tree.Join(path, place.Name)
		}
		f.suspect(path, deep)
	}
	return exchanged, nil
}

func (f *Folder) covers(n *node) bool {
	return f.coverage == coverAll || f.coverage == coverFolders && n.Kind == tree.Dir
}

func (f *Folder) rewatch(n *node) {
	if f.covers(n) {
		f.pending = append(f.pending, n)
	}
}

func (f *Folder) unwatch(n *node) {
	if n.wd != 0 {
		f.set.Remove(n.wd, n)
		n.wd = 0
	}
}

// watch watches the pending nodes, and settles for less coverage when it can't.
func (f *Folder) watch() {
	if f.set == nil {
		return
	}
	if f.coverage != coverAll && time.Now().After(f.retryAt) {
		if f.affords(f.usage.Entries) {
			f.cover(coverAll)
		} else if f.coverage == coverNothing {
			f.cover(coverFolders)
		}
	} else if f.coverage == coverAll && !f.affords(len(f.pending)) {
		f.cover(coverFolders)
	}
	f.rewatch(f.top)
	for !f.watchPending() {
		f.cover(f.coverage - 1)
	}
}

// affords keeps watches on files from crowding out those on other workspaces' folders.
func (f *Folder) affords(more int) bool {
	used, limit := f.Watcher.Usage()
	return f.usage.Entries <= limit/4 && used+more <= limit/4*3
}

func (f *Folder) cover(c coverage) {
	f.coverage, f.pending, f.retryAt = c, nil, time.Now().Add(time.Minute)
	f.top.walk("", func(_ string, n *node) bool {
		if f.rewatch(n); !f.covers(n) {
			f.unwatch(n)
		}
		return true
	})
}

func (f *Folder) watchPending() bool {
	for _, n := range f.pending {
		if n.gone {
			continue
		}
		address, err := f.root.Address(n.path(), n.Kind)
		if err != nil {
			return false
		}
		wd, err := f.set.Add(address, n)
		if err != nil {
			return false
		}
		if wd != n.wd {
			f.unwatch(n)
			n.wd = wd
		}
	}
	f.pending = nil
	return true
}

// Close ends the folder's watches. It leaves the disk alone.
func (f *Folder) Close() {
	if f.set != nil {
		f.cover(coverNothing)
	}
}
