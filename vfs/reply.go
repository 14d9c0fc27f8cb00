package vfs

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs/internal/postgres"
)

// A stored reply whose collected files are in the store begins with this, and goes on with their archive's hash
// as a string. No reply leaves this package in that form.
const filesField = `{"files":`

// fillStoringFiles is record.fill, but keeps large collected files in the store, where collecting them again costs nothing.
func (s *Store) fillStoringFiles(ctx context.Context, commit *postgres.Commit, record Record) error {
	files, size := record.Reply.Files, 0
	for _, content := range files {
		size += len(content)
	}
	if size <= postgres.SmallFileBytes || s.Format() < 2 {
		return record.fill(commit)
	}
	reply := *record.Reply
	reply.Files, record.Reply = nil, &reply
	if err := record.fill(commit); err != nil {
		return err
	}
	archive, err := s.putContents(ctx, commit.Company, commit.Purges, func(w io.Writer) error { return writeArchive(w, files) })
	commit.Files = []byte(archive.ref)
	commit.Reply = fmt.Appendf(nil, `%s"%x",%s`, filesField, commit.Files, commit.Reply[1:])
	return err
}

func writeArchive(w io.Writer, files map[string][]byte) error {
	archive := tar.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(files[name])), Format: tar.FormatPAX}); err != nil {
			return err
		}
		if _, err := archive.Write(files[name]); err != nil {
			return err
		}
	}
	return archive.Close()
}

func readArchive(r io.Reader) (map[string][]byte, error) {
	files, archive := map[string][]byte{}, tar.NewReader(r)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files, nil
		}
		if err != nil {
			return nil, err
		}
		files[header.Name] = make([]byte, header.Size)
		if _, err := io.ReadFull(archive, files[header.Name]); err != nil {
			return nil, err
		}
	}
}

// withFiles gives a stored reply its collected files back, as the same bytes each time.
func withFiles(reply []byte, fetch func(ref string) (map[string][]byte, error)) ([]byte, error) {
	rest, stored := bytes.CutPrefix(reply, []byte(filesField+`"`))
	if !stored {
		return reply, nil
	}
	hash, rest, _ := bytes.Cut(rest, []byte(`"`))
	ref, err := hex.DecodeString(string(hash))
	if err != nil {
		return nil, fmt.Errorf("read the stored reply: %w", err)
	}
	files, err := fetch(string(ref))
	if errors.Is(err, postgres.ErrNoContents) || errors.Is(err, postgres.ErrDamaged) {
		return withoutFiles(append([]byte(filesField+"null"), rest...))
	}
	if err != nil {
		return nil, fmt.Errorf("read the files of the stored reply: %w", err)
	}
	whole := bytes.NewBufferString(filesField)
	encoder := json.NewEncoder(whole)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(files); err != nil {
		return nil, fmt.Errorf("encode the reply: %w", err)
	}
	return append(bytes.TrimSuffix(whole.Bytes(), []byte("\n")), rest...), nil
}

// withoutFiles is for a database that has lost them. Waiting for them would hold up the request's line for good.
func withoutFiles(stored []byte) ([]byte, error) {
	var reply tasks.Reply
	if err := json.Unmarshal(stored, &reply); err != nil {
		return nil, fmt.Errorf("read the stored reply: %w", err)
	}
	reply.FilesTruncated = true
	reply.Warnings = append(reply.Warnings, "the collected files are left out of this repeated reply, since the database has lost them")
	return reply.MarshalJSON()
}

func (s *Store) wholeReply(ctx context.Context, company string, reply []byte) ([]byte, error) {
	return withFiles(reply, func(ref string) (map[string][]byte, error) { return readArchive(s.openContents(ctx, company, ref, 0)) })
}

func (s *Store) wholePrior(ctx context.Context, company string, prior postgres.Prior) (_ Prior, err error) {
	prior.Reply, err = s.wholeReply(ctx, company, prior.Reply)
	return Prior(prior), err
}
