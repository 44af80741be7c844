//go:build full

package origin

import (
	"testing"
	"time"

	"github.com/drover/drover/internal/testenv"
)

func TestWritableMariaDBReplica(t *testing.T) {
	t.Parallel()
	primary, db := testenv.MariaDB(t, "log-bin", "server-id=2"), testenv.MariaDB(t)
	unprivileged := reader(t, db)
	l := open(t, database(t, db.DSN, mysqlEcho))
	wantAnswer(t, l, "a", Found, "a")

	db.Follow(t, primary)
	primary.Exec(t, "CREATE TABLE arrived (id int)")
	pool := db.Open(t)
	testenv.Eventually(t, time.Minute, "replication", func() bool {
		_, err := pool.ExecContext(t.Context(), "SELECT 1 FROM arrived")
		return err == nil
	})
	wantFailure(t, l, "a", "allow_replica")
	wantReplica(t, unprivileged, mysqlEcho)

	db.Exec(t, "STOP SLAVE")
	wantReplica(t, db.DSN, mysqlEcho)
}
