package postgres

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"testing"
)

// An older worker that restarts would put its own routines back over any that came with no migration.
func TestRoutinesChangeOnlyWithAMigration(t *testing.T) {
	routinesAt := map[int]string{1: "039d7160c2b393c4", 13: "b64bd7110c3d41a1"}
	migrations, _ := fs.Glob(sqlFiles, "sql/migrations/*.sql")
	routines, _ := fs.Glob(sqlFiles, "sql/routines/*.sql")
	sum := sha256.New()
	for _, name := range routines {
		text, err := sqlFiles.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		sum.Write(text)
	}
	if got := fmt.Sprintf("%.8x", sum.Sum(nil)); got != routinesAt[len(migrations)] {
		t.Errorf("the routines are now %s; add a migration, if only an empty one, and an entry for it above", got)
	}
}
