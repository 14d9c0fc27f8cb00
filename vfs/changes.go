package vfs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dashback/sandbox/internal/platform/pathlist"
	"github.com/dashback/sandbox/tasks"
	"github.com/dashback/sandbox/vfs/internal/folder"
	"github.com/dashback/sandbox/vfs/internal/tree"
)

// How a file or link changed.
const (
	created  = "created"
	modified = "modified"
	deleted  = "deleted"
)

// classify returns "" for a change that users aren't shown: one that only concerns folders.
func classify(before, after folder.State) string {
	was := before.Kind == tree.File || before.Kind == tree.Link
	is := after.Kind == tree.File || after.Kind == tree.Link
	switch {
	case was && is:
		return modified
	case was:
		return deleted
	case is:
		return created
	}
	return ""
}

// These bound each of a reply's lists.
const maxListed, maxListedBytes = pathlist.MaxPaths, pathlist.MaxBytes

// summarize lists changes for a reply.
func summarize(changes []*folder.Change) tasks.Changes {
	lists := map[string][]string{}
	for _, c := range changes {
		if how := classify(c.Before, c.After); how != "" {
			lists[how] = append(lists[how], tasks.EscapePath(c.Path))
		}
	}
	for _, list := range lists {
		slices.Sort(list)
	}
	return shorten(tasks.Changes{Created: lists[created], Modified: lists[modified], Deleted: lists[deleted]}, maxListed, maxListedBytes)
}

// shorten bounds each list by count and by size, and gives the totals if that leaves a path out.
func shorten(c tasks.Changes, count, size int) tasks.Changes {
	totals := tasks.ChangeTotals{Created: len(c.Created), Modified: len(c.Modified), Deleted: len(c.Deleted)}
	for _, list := range []*[]string{&c.Created, &c.Modified, &c.Deleted} {
		if kept := pathlist.Shorten(*list, count, size); len(kept) < len(*list) {
			*list, c.Totals = kept, cmp.Or(c.Totals, &totals)
		}
	}
	return c
}

// listPaths fits sorted paths into a reply.
func listPaths(paths []string) []string {
	var escaped []string
	for _, path := range paths[:min(len(paths), maxListed)] {
		escaped = append(escaped, tasks.EscapePath(path))
	}
	return pathlist.First(escaped, maxListed, maxListedBytes)
}

// nameSome fits a list of paths into a message.
func nameSome(paths []string) string {
	const most = 10
	slices.Sort(paths)
	var names []string
	for _, path := range paths[:min(len(paths), most)] {
		names = append(names, folder.Quote(path))
	}
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(paths)-most)
	}
	return strings.Join(names, ", ")
}

// requestPath turns a request's path into a raw one. The workspace itself is "".
func requestPath(field, escaped string) (string, error) {
	names := slices.DeleteFunc(strings.Split(tasks.UnescapePath(escaped), "/"), func(name string) bool { return name == "" || name == "." })
	path := strings.Join(names, "/")
	if strings.HasPrefix(escaped, "/") || path != "" && !tree.WellFormed(path) {
		return "", refuse(tasks.CodeInvalidRequest, "%s: %s is not a path inside the workspace", field, folder.Quote(tasks.UnescapePath(escaped)))
	}
	return path, nil
}
