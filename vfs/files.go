package vfs

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs/internal/folder"
	"github.com/dashback/sandbox/vfs/internal/tree"
)

// Write puts files in the folder, as part of the command's changes. Paths are in escaped form. A link at
// a file's own path is replaced; one on the way to it is an error.
func (w *Workspace) Write(files map[string][]byte) error {
	if err := w.usable(); err != nil || len(files) == 0 {
		return err
	}
	w.scanned = false
	return diskError("write the request's files", w.folder.With(func(root *tree.Root) error {
		for _, escaped := range slices.Sorted(maps.Keys(files)) {
			if err := w.writeFile(root, escaped, files[escaped]); err != nil {
				return err
			}
		}
		return nil
	}))
}

func (w *Workspace) writeFile(root *tree.Root, escaped string, content []byte) error {
	path, err := requestPath("files", escaped)
	if err == nil {
		err = w.folder.Limits.CheckPath(path)
	}
	if err != nil {
		return err
	}
	dir, _ := tree.Split(path)
	made, obstacle, err := makeFolders(root, dir)
	if err != nil {
		return err
	}
	if obstacle != "" {
		return refuse(tasks.CodeInvalidRequest, "files: can't write %s, because %s is a file or a link, not a folder", folder.Quote(path), folder.Quote(obstacle))
	}
	old, err := root.Stat(path)
	if err != nil {
		return err
	}
	mode := uint32(tree.FileMode)
	switch old.Kind {
	case tree.Dir:
		return refuse(tasks.CodeInvalidRequest, "files: can't write %s, because it is a folder", folder.Quote(path))
	case tree.File:
		mode = old.Mode
	case tree.None:
		made++
	}
	w.written.Bytes += int64(len(content)) - old.Size
	w.written.Entries += made
	if err := root.Remove(path); err != nil {
		return err
	}
	file, err := root.Create(path, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// makeFolders makes dir and the folders above it, unless something else is in the way.
func makeFolders(root *tree.Root, dir string) (made int, obstacle string, err error) {
	info, err := root.Stat(dir)
	if err != nil || info.Kind == tree.Dir {
		return 0, "", err
	}
	if info.Kind != tree.None {
		return 0, dir, nil
	}
	parent, _ := tree.Split(dir)
	if made, obstacle, err = makeFolders(root, parent); err != nil || obstacle != "" {
		return made, obstacle, err
	}
	return made + 1, "", root.Mkdir(dir)
}

// maxCollected bounds the entries that Collect looks at.
const maxCollected = 10_000

// Collect reads files, and folders of files, by their escaped paths. What is missing, is no regular file
// or doesn't fit in maxBytes becomes a warning.
func (w *Workspace) Collect(paths []string, maxBytes int64) (map[string][]byte, error) {
	if !w.hydrated || w.closed {
		return nil, errNotHydrated
	}
	if len(paths) == 0 {
		return nil, nil
	}
	c := collector{files: map[string][]byte{}, room: maxBytes, limits: w.folder.Limits}
	err := w.folder.With(func(root *tree.Root) error {
		for _, escaped := range paths {
			path, err := requestPath("collect", escaped)
			if err == nil {
				err = c.add(root, path)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	for _, group := range []struct {
		paths []string
		why   string
	}{
		{c.missing, "not found"},
		{c.irregular, "links and special files are not returned"},
		{c.large, fmt.Sprintf("over the limit of %s for all files together", humanize.IBytes(uint64(max(maxBytes, 0))))},
	} {
		if len(group.paths) > 0 {
			w.warnings = append(w.warnings, "collect: "+group.why+": "+nameSome(group.paths))
		}
	}
	if c.seen > maxCollected {
		w.warnings = append(w.warnings, fmt.Sprintf("collect: stopped at the limit of %d files and folders; collect an archive instead", maxCollected))
	}
	return c.files, diskError("collect files", err)
}

type collector struct {
	files                     map[string][]byte
	limits                    folder.Limits
	room                      int64
	seen                      int
	missing, irregular, large []string
}

func (c *collector) add(root *tree.Root, path string) error {
	escaped := tasks.EscapePath(path)
	if _, have := c.files[escaped]; have {
		return nil
	}
	// A long path counts for more, which bounds the names' size too.
	if c.seen += 1 + len(escaped)/256; c.seen > maxCollected {
		return nil
	}
	info, err := root.Stat(path)
	switch {
	case err != nil:
		return err
	case info.Kind == tree.None || c.limits.CheckPath(path) != nil:
		c.missing = append(c.missing, path)
	case info.Kind == tree.Dir:
		names, err := root.List(path, maxCollected)
		slices.Sort(names)
		for i := 0; err == nil && i < len(names); i++ {
			err = c.add(root, tree.Join(path, names[i]))
		}
		return err
	case info.Kind != tree.File:
		c.irregular = append(c.irregular, path)
	case info.Size > c.room:
		c.large = append(c.large, path)
	default:
		c.room -= info.Size
		c.files[escaped], err = readFile(root, path, info.Size)
	}
	return err
}

func readFile(root *tree.Root, path string, size int64) ([]byte, error) {
	file, _, err := root.Read(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content := make([]byte, size)
	_, err = io.ReadFull(file, content)
	return content, err
}
