package tree

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFolderWhereOneFileAnswersToTwoCasesIsRefused(t *testing.T) {
	dir, owner := t.TempDir(), Owner{UID: os.Getuid(), GID: os.Getgid()}
	if _, err := Probe(dir, owner); err != nil {
		t.Fatal(err)
	}
	// Few kernels can fold case, so a link gives the probe's file its second name.
	if err := os.Symlink("probe", filepath.Join(dir, "PROBE")); err != nil {
		t.Fatal(err)
	}
	if _, err := Probe(dir, owner); err == nil || !strings.Contains(err.Error(), "ignores letter case") {
		t.Errorf("got %v", err)
	}
}
