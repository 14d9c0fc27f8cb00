package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxMoves is about where moving a folder's entries takes as long as starting a container on it.
const maxMoves = 10000

// newFolder makes an empty folder of the sandbox user's under SpareDir.
func (p *Pool) newFolder() (string, error) {
	dir := filepath.Join(p.cfg.SpareDir, newName())
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	if _, err := p.claim(dir); err != nil {
		_ = os.Remove(dir)
		return "", err
	}
	return dir, nil
}

// addSpare starts a container on an empty folder. The lock is held.
func (p *Pool) addSpare() error {
	dir, err := p.newFolder()
	if err != nil {
		return err
	}
	c, err := p.launch(dir, false)
	if err != nil {
		_ = os.Remove(dir)
		return err
	}
	c.spareDir = dir
	p.spares = append(p.spares, c)
	return nil
}

// takeSpare may return one that is still starting, which is sooner ready than a new one.
func (p *Pool) takeSpare() *container {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.IndexFunc(p.spares, func(c *container) bool { return !closed(c.gone) && c.image == p.image.id })
	if i < 0 {
		return nil
	}
	c := p.spares[i]
	p.spares = slices.Delete(p.spares, i, i+1)
	p.nudge()
	return c
}

// adoptSpare gives the sandbox a spare container, if one will do. A bind mount follows its folder, so
// the spare's folder takes the place of the workspace, and then its entries.
func (s *Sandbox) adoptSpare(ctx context.Context) error {
	p := s.pool
	names, err := topEntries(s.dir)
	if err != nil || len(names) > maxMoves {
		return err
	}
	c := p.takeSpare()
	if c == nil {
		return nil
	}
	if c.await(ctx) != nil {
		p.discard(c)
		return ctx.Err()
	}
	old := c.spareDir
	if err := unix.Renameat2(unix.AT_FDCWD, old, unix.AT_FDCWD, s.dir, unix.RENAME_EXCHANGE); err != nil {
		if errors.Is(err, unix.EXDEV) || errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) {
			p.giveUpSpares("their folders can't be exchanged with workspaces: " + err.Error())
		}
		p.discard(c)
		return nil
	}
	p.mu.Lock()
	p.dropWarm(s.dir) // its mount went with the old folder
	c.spareDir = ""
	p.mu.Unlock()

	err = errors.Join(moveEntries(names, old, s.dir), os.Chmod(s.dir, s.mode), removeTree(old))
	if err == nil {
		err = s.bind(c, StartSpare)
	}
	if err != nil {
		p.discard(c)
		return fmt.Errorf("move the workspace into a spare container: %w", err)
	}
	return nil
}

func (p *Pool) giveUpSpares(reason string) {
	p.cfg.Logger.Warn("spare containers are off, so first commands will be slower", "reason", reason)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wantSpares = 0
}

// topEntries lists a folder, or more than maxMoves of its entries.
func topEntries(dir string) ([]string, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("list the workspace: %w", err)
	}
	defer f.Close()
	names, err := f.Readdirnames(maxMoves + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("list the workspace: %w", err)
	}
	return names, nil
}

func moveEntries(names []string, from, to string) error {
	for _, name := range names {
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		err := unix.Rename(source, target)
		if errors.Is(err, unix.EACCES) {
			// Moving a folder rewrites its "..", so unless we are root it must be writable.
			if folder, _ := os.Lstat(source); folder != nil && folder.IsDir() {
				err = errors.Join(os.Chmod(source, 0o700), unix.Rename(source, target), os.Chmod(target, folder.Mode()))
			}
		}
		if err != nil {
			return fmt.Errorf("move %q: %w", name, err)
		}
	}
	return nil
}

// clearSpareDir removes the folders that an earlier pool left.
func clearSpareDir(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if err == nil && strings.HasPrefix(entry.Name(), namePrefix) {
			err = removeTree(filepath.Join(dir, entry.Name()))
		}
	}
	return err
}

// removeTree also removes folders that a command made unwritable.
func removeTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // if this fails, so does the removal
		}
		return nil
	})
	return os.RemoveAll(dir)
}
