package console

import (
	"bytes"
	"cmp"
	"context"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dashback/sandbox/internal/inspect"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs"
)

const (
	entriesOnPage = 200
	// pieceTimeout is how long a browser may take over one piece of a download.
	pieceTimeout = time.Minute
)

type filesPage struct {
	frame
	Path   string
	Crumbs []crumb
	// Entry is nil when nothing is at the path now, which may still have a past.
	Entry *tasks.FileEntry

	Entries    []tasks.FileEntry
	Here, Next string

	Text         string
	Binary, More bool
	Versions     history
}

type crumb struct{ Name, Path string }

func (c *console) filesOf(store *vfs.Store, company string, session tasks.SessionInfo) inspect.Files {
	return inspect.Of(store).Files(company, session, c.Limits.Bytes, c.Limits.FileBytes)
}

// files shows a folder, or a file and its versions.
func (c *console) files(w http.ResponseWriter, r request) error {
	p := filesPage{Path: path.Clean(r.FormValue("path")), Here: r.URL.RequestURI()}
	p.frame = c.frame(r, "Files", "files")
	for at := p.Path; at != "." && at != "/" && len(p.Crumbs) < 1024; at = path.Dir(at) {
		p.Crumbs = append([]crumb{{path.Base(at), at}}, p.Crumbs...)
	}
	err := c.read(r.Context(), func(ctx context.Context, store *vfs.Store) (err error) {
		return p.describe(ctx, c.filesOf(store, r.company, tasks.SessionInfo{}), r.FormValue("cursor"))
	})
	if err == nil && (p.Entry == nil || p.Entry.Kind != tasks.KindFolder) {
		p.Versions, err = c.history(r, inspect.Search{HistoryRequest: tasks.HistoryRequest{Path: p.Path}})
	}
	if err != nil {
		return err
	}
	return render(w, http.StatusOK, "files", p)
}

func (p *filesPage) describe(ctx context.Context, files inspect.Files, cursor string) (err error) {
	p.Entry, err = files.Stat(ctx, &tasks.FileStatRequest{Path: p.Path})
	switch {
	case err != nil && statusOf(err) == http.StatusNotFound:
		return nil
	case err != nil:
	case p.Entry.Kind == tasks.KindFolder:
		p.Entries, p.Next, err = files.List(ctx, &tasks.FileListRequest{Path: p.Path, Cursor: cursor, Limit: entriesOnPage})
	case p.Entry.Kind == tasks.KindFile:
		var start []byte
		_, start, _, err = files.Read(ctx, &tasks.FileReadRequest{Path: p.Path, Length: shownBytes})
		p.More = p.Entry.Size > int64(len(start))
		// The cut may have split a character.
		for i := 1; p.More && i < utf8.UTFMax && !utf8.Valid(start); i++ {
			start = start[:len(start)-1]
		}
		if p.Binary = !utf8.Valid(start) || bytes.IndexByte(start, 0) >= 0; !p.Binary {
			p.Text = strings.ReplaceAll(string(start), "\r\n", "\n")
		}
	}
	return err
}

// downloadFile sends a file as it is now, as a draft has it, or as it was before or after a command.
func (c *console) downloadFile(w http.ResponseWriter, r request) error {
	req := tasks.FileReadRequest{Path: r.FormValue("path"), Before: r.FormValue("before"), After: r.FormValue("after")}
	var draft tasks.SessionInfo
	for first := true; first || req.Cursor != ""; first = false {
		var entry *tasks.FileEntry
		var piece []byte
		err := c.read(r.Context(), func(ctx context.Context, store *vfs.Store) (err error) {
			if name := r.FormValue("draft"); first && name != "" {
				if draft, err = findDraft(ctx, store, r.company, name); err != nil {
					return err
				}
			}
			entry, piece, req.Cursor, err = c.filesOf(store, r.company, draft).Read(ctx, &req)
			return err
		})
		switch {
		case err != nil && first:
			return err
		case err != nil:
			panic(http.ErrAbortHandler) // The browser must not keep a part as the whole.
		case first:
			attach(w, path.Base(entry.Path), entry.Size)
		}
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(pieceTimeout))
		if _, err := w.Write(piece); err != nil {
			break
		}
	}
	return nil
}

// attach makes the answer a download, which no browser shows or runs.
func attach(w http.ResponseWriter, name string, length int64) {
	h := w.Header()
	h.Set("Content-Type", "application/octet-stream")
	h.Set("Content-Disposition", cmp.Or(mime.FormatMediaType("attachment", map[string]string{"filename": name}), "attachment"))
	h.Set("Content-Length", strconv.FormatInt(length, 10))
	h.Set("Content-Security-Policy", "default-src 'none'; sandbox")
}
