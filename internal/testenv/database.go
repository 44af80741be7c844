package testenv

import (
	"bytes"
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
)

const (
	startTimeout = time.Minute
	portAttempts = 5
	// poolSize stays below the servers' default limits on connections.
	poolSize = 80
)

// Database is a private SQL server on a free loopback port. It stops when the test ends.
type Database struct {
	// Driver and DSN are for sql.Open, as the administrator.
	Driver, DSN string
	Port        int
	// Log is the server's log on PostgreSQL, and the general log on MariaDB.
	Log string
	// SlowLog is MariaDB's slow log.
	SlowLog string

	dir string
}

// Postgres starts a server with settings such as "log_statement=all". It logs no statement unless told to.
func Postgres(t testing.TB, settings ...string) *Database {
	t.Helper()
	d := newDatabase(t)
	d.prepare(t, serverTool(t, "initdb"), "--pgdata", d.path("data"), "--username=shop", "--auth=trust", "--no-sync", "--locale=C", "--encoding=UTF8")
	d.startPostgres(t, settings)
	return d
}

// startPostgres serves the data directory, however that was made.
func (d *Database) startPostgres(t testing.TB, settings []string) {
	t.Helper()
	args := []string{"-D", d.path("data")}
	for _, setting := range slices.Concat([]string{
		"listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off", "shared_buffers=16MB",
		"logging_collector=on", "log_directory=" + d.dir, "log_filename=postgresql.log", "log_rotation_size=0", "log_rotation_age=0",
	}, settings) {
		args = append(args, "-c", setting)
	}
	d.Log = d.path("postgresql.log")
	d.serve(t, daemon{program: serverTool(t, "postgres"), args: args, statusFile: d.path("data/postmaster.pid"), ready: "\nready", stop: syscall.SIGQUIT})
	d.Driver, d.DSN = "pgx", fmt.Sprintf("postgres://shop@127.0.0.1:%d/postgres?sslmode=disable", d.Port)
}

// MariaDB starts a server with settings such as "general_log=1". Both of its logs are off unless turned on.
func MariaDB(t testing.TB, settings ...string) *Database {
	t.Helper()
	d := newDatabase(t)
	d.prepare(t, serverTool(t, "mariadb-install-db"), append(d.mariaDBStorage(), "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")...)
	d.prepare(t, "mkdir", d.path("data/shop")) // a database is a directory
	d.startMariaDB(t, settings)
	return d
}

func (d *Database) mariaDBStorage() []string {
	return []string{
		"--no-defaults", "--datadir=" + d.path("data"), "--tmpdir=" + d.dir,
		"--innodb-log-file-size=4M", "--innodb-buffer-pool-size=16M", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync",
	}
}

// startMariaDB serves the data directory, however that was made.
func (d *Database) startMariaDB(t testing.TB, settings []string) {
	t.Helper()
	d.Log, d.SlowLog = d.path("general.log"), d.path("slow.log")
	args := append(d.mariaDBStorage(), "--bind-address=127.0.0.1", "--skip-name-resolve", "--socket="+d.path("socket"),
		"--general-log-file="+d.Log, "--slow-query-log-file="+d.SlowLog)
	for _, setting := range settings {
		args = append(args, "--"+setting)
	}
	d.serve(t, daemon{program: serverTool(t, "mariadbd"), args: args, statusFile: d.path("output"), ready: "ready for connections", stop: syscall.SIGKILL})
	d.Driver, d.DSN = "mysql", fmt.Sprintf("root@tcp(127.0.0.1:%d)/shop", d.Port)
}

// Open returns a pool of connections, and closes it when the test ends.
func (d *Database) Open(t testing.TB) *sql.DB {
	t.Helper()
	pool, err := sql.Open(d.Driver, d.DSN)
	if err != nil {
		t.Fatal(err)
	}
	pool.SetMaxOpenConns(poolSize)
	pool.SetMaxIdleConns(poolSize)
	t.Cleanup(func() { _ = pool.Close() })
	return pool
}

func newDatabase(t testing.TB) *Database {
	t.Helper()
	dir, err := os.MkdirTemp("", "drover-sql-") //nolint:usetesting // The server's user cannot enter t.TempDir, and a socket's path must be short.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if err := handOver(dir); err != nil {
		t.Fatal(err)
	}
	return &Database{dir: dir}
}

func (d *Database) path(name string) string { return filepath.Join(d.dir, name) }

// serverTool also looks where Debian keeps servers, which is not on every user's PATH.
func serverTool(t testing.TB, name string) string {
	t.Helper()
	for _, dir := range []string{"/usr/lib/postgresql/*/bin", "/usr/sbin"} {
		if found, _ := filepath.Glob(filepath.Join(dir, name)); len(found) > 0 {
			return found[len(found)-1]
		}
	}
	return Tool(t, name)
}

func (d *Database) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = d.dir, unprivileged()
	return cmd
}

// prepare runs a program to its end, as the server's user.
func (d *Database) prepare(t testing.TB, program string, args ...string) {
	t.Helper()
	runtime.LockOSThread() // Linux signals the child when the thread that started it ends
	defer runtime.UnlockOSThread()
	if out, err := d.command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

// daemon says how to run a server. Readiness is taken from a file of its own, never from a
// connection: whatever answers on the port could be another server that won the race for it.
type daemon struct {
	program           string
	args              []string
	statusFile, ready string
	stop              os.Signal
}

func (d *Database) serve(t testing.TB, server daemon) {
	t.Helper()
	for range portAttempts {
		if d.launch(t, server) {
			return
		}
	}
	output, _ := os.ReadFile(d.path("output"))
	log, _ := os.ReadFile(d.Log)
	t.Fatalf("%s ended at once:\n%s%s", server.program, output, log)
}

// launch reports whether the server came up on a new port.
func (d *Database) launch(t testing.TB, server daemon) (up bool) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	d.Port = listener.Addr().(*net.TCPAddr).Port
	_ = listener.Close()
	output, err := os.Create(d.path("output"))
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd := d.command(server.program, append(slices.Clip(server.args), "--port="+strconv.Itoa(d.Port))...)
	cmd.Stdout, cmd.Stderr = output, output
	started, exited := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // as in prepare
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait() // a signal is its normal end
	}()
	if err := <-started; err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Signal(server.stop) // fails only if it has ended already
		<-exited
	})
	Eventually(t, startTimeout, server.program+" to start", func() bool {
		select {
		case <-exited:
			return true
		default:
			status, _ := os.ReadFile(server.statusFile) // not there at first
			up = bytes.Contains(status, []byte(server.ready))
			return up
		}
	})
	return up
}
