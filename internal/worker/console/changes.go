package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dashback/sandbox/tasks"
)

const (
	filesOnPage = 50
	// The files of a page share linesOnPage, though each shows its first fewestLines.
	linesOnPage, fewestLines = 5000, 20
	longestLine              = 2000
	filesInRow               = 3
)

// changeList shows what a command changed, or what a preview or a merge would.
type changeList struct {
	Company, Here string
	// Command or Draft has the versions that can be downloaded. A preview has neither.
	Command, Draft string
	// Path narrows the list. Next is the next page's cursor.
	Path, Next string
	tasks.ChangeTotals
	Total int
	Files []fileChange
}

type fileChange struct {
	tasks.FileDiff
	Lines []diffLine
	// Omitted counts the lines that aren't shown.
	Added, Removed, Omitted int
	Conflict                bool
}

// diffLine has 0 for the number on a side that lacks it.
type diffLine struct {
	Class, Text string
	Old, New    int
}

func (l *changeList) fill(reply tasks.Reply) {
	l.ChangeTotals = totalsOf(reply.Changes)
	l.Total = l.Created + l.Modified + l.Deleted
	diffs := reply.Diffs
	if len(diffs) == 0 {
		diffs = pathsOf(reply.Changes)
	}
	room := linesOnPage
	for _, diff := range diffs {
		file := parseDiff(diff, max(room, fewestLines))
		file.Conflict = slices.Contains(reply.Conflicts, diff.Path)
		l.Files, room = append(l.Files, file), room-len(file.Lines)
	}
}

func totalsOf(c tasks.Changes) tasks.ChangeTotals {
	return *cmp.Or(c.Totals, &tasks.ChangeTotals{Created: len(c.Created), Modified: len(c.Modified), Deleted: len(c.Deleted)})
}

// pathsOf puts first the changes that lose something.
func pathsOf(c tasks.Changes) (diffs []tasks.FileDiff) {
	add := func(change string, paths []string) {
		for _, path := range paths {
			diffs = append(diffs, tasks.FileDiff{Path: path, Change: change})
		}
	}
	add("deleted", c.Deleted)
	add("modified", c.Modified)
	add("created", c.Created)
	return diffs
}

// changeTo says what became of a path. It gives "folder" if the list has only paths below it, and else nothing.
func changeTo(path string, c tasks.Changes) (change string) {
	for _, diff := range pathsOf(c) {
		if diff.Path == path {
			return diff.Change
		} else if strings.HasPrefix(diff.Path, path+"/") {
			change = "folder"
		}
	}
	return change
}

// someFiles is what a row of the history shows.
type someFiles struct {
	First       []tasks.FileDiff
	Total, More int
}

func changedFiles(c tasks.Changes) someFiles {
	t, paths := totalsOf(c), pathsOf(c)
	total := t.Created + t.Modified + t.Deleted
	if total > filesInRow {
		paths = paths[:min(len(paths), filesInRow-1)] // The count of the rest takes a place.
	}
	return someFiles{paths, total, total - len(paths)}
}

// parseDiff numbers the first lines of a unified diff, and counts them all.
func parseDiff(diff tasks.FileDiff, most int) fileChange {
	file := fileChange{FileDiff: diff}
	_, hunks, _ := strings.Cut(diff.Diff, "\n@@")
	if hunks == "" {
		return file
	}
	var before, after int
	for text := range strings.Lines("@@" + hunks) {
		line := diffLine{Text: strings.TrimSuffix(text[1:], "\n")}
		switch text[0] {
		case '@':
			line.Class, line.Text = "hunk", "@"+line.Text
			_, _ = fmt.Sscanf(text, "@@ -%d", &before)
			_, _ = fmt.Sscanf(text[strings.IndexByte(text, '+')+1:], "%d", &after)
		case '+':
			line.Class, line.New = "added", after
			after, file.Added = after+1, file.Added+1
		case '-':
			line.Class, line.Old = "removed", before
			before, file.Removed = before+1, file.Removed+1
		case ' ':
			line.Old, line.New = before, after
			before, after = before+1, after+1
		default: // "\ No newline at end of file"
			line.Class = "hunk"
		}
		if cut := len(line.Text) - longestLine; cut > 0 {
			line.Text = fmt.Sprintf("%s [… %s more]", line.Text[:longestLine], size(int64(cut)))
		}
		if len(file.Lines) < most {
			file.Lines = append(file.Lines, line)
		} else {
			file.Omitted++
		}
	}
	return file
}
