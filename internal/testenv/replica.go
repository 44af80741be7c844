package testenv

import (
	"fmt"
	"strconv"
	"testing"
)

// PostgresReplica starts a hot standby that streams from primary.
func PostgresReplica(t testing.TB, primary *Database) *Database {
	t.Helper()
	d := newDatabase(t)
	d.prepare(t, serverTool(t, "pg_basebackup"), "--pgdata", d.path("data"), "--host=127.0.0.1", "--port="+strconv.Itoa(primary.Port),
		"--username=shop", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest")
	d.startPostgres(t, nil)
	Eventually(t, startTimeout, "the standby to take connections", func() bool { return d.ping(t) })
	return d
}

func (d *Database) ping(t testing.TB) bool {
	t.Helper()
	pool := d.Open(t)
	defer pool.Close()
	return pool.PingContext(t.Context()) == nil
}

// Follow makes a running MariaDB server a replica of primary, and leaves it writable. The primary
// needs the settings "log-bin" and "server-id=2".
func (d *Database) Follow(t testing.TB, primary *Database) {
	t.Helper()
	d.Exec(t, fmt.Sprintf("CHANGE MASTER TO MASTER_HOST='127.0.0.1', MASTER_PORT=%d, MASTER_USER='root', MASTER_SSL=0", primary.Port), "START SLAVE")
}

// Exec runs statements that must succeed, as the administrator.
func (d *Database) Exec(t testing.TB, statements ...string) {
	t.Helper()
	pool := d.Open(t)
	defer pool.Close()
	for _, statement := range statements {
		if _, err := pool.ExecContext(t.Context(), statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}
