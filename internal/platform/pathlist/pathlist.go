// Package pathlist fits lists of paths into a reply.
package pathlist

import (
	"slices"

	"github.com/dashback/sandbox/internal/platform/managed"
)

// These bound each of a reply's lists.
const (
	MaxPaths = 1000
	MaxBytes = 128 << 10
)

// First gives as many paths as fit a count and a size.
func First(paths []string, count, size int) []string {
	for i, path := range paths {
		if size -= len(path); i == count || size < 0 {
			return paths[:i]
		}
	}
	return paths
}

// Shorten bounds a sorted list by count and by size. What stays is sorted, and is first of all the user's own files, which
// an `npm install` would otherwise crowd out, and then a path from each folder such as node_modules.
func Shorten(paths []string, count, size int) []string {
	if len(First(paths, count, size)) == len(paths) {
		return paths
	}
	return slices.Sorted(slices.Values(First(slices.Concat(managed.Split(paths)), count, size)))
}

// Join makes one of two of a reply's lists.
func Join(a, b []string) []string {
	return Shorten(slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))), MaxPaths, MaxBytes)
}
