package acceptance

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/collector/wire"
	"github.com/drover/drover/internal/app"
	"github.com/drover/drover/internal/render"
	"github.com/drover/drover/report"
)

// Every planted secret holds this text.
const planted = "zq7xk4"

func TestNoSecretShowsInAnyOutput(t *testing.T) {
	t.Parallel()
	const key = "session:token" + planted
	server := startRedis(t, withNotifications)
	client := redis.NewClient(&redis.Options{Addr: server.Addr(), Password: password})
	defer client.Close()
	url, log, saved := "redis://:"+password+"@"+server.Addr(), writeFile(t, "postgresql.log", ""), filepath.Join(t.TempDir(), "saved")
	debug := &transcript{}
	verbose := func(s app.Settings, log io.Writer) app.Settings {
		s.Logger = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		return s
	}
	exporter := launch(t, func(ctx context.Context, s app.Settings) error {
		s.Logs.Patterns = []string{log}
		s.Logger = slog.New(slog.NewMultiHandler(s.Logger.Handler(), verbose(s, debug).Logger.Handler()))
		return app.Run(ctx, app.RunOptions{Settings: s, Addrs: []string{url}})
	}).ready()

	var recorded strings.Builder
	send := func(args ...string) {
		command := make([]any, len(args))
		fmt.Fprintf(&recorded, "%.6f [0 10.0.0.1:5000]", float64(time.Now().UnixMicro())/1e6)
		for i, arg := range args {
			command[i] = arg
			fmt.Fprintf(&recorded, " %q", arg)
		}
		recorded.WriteString("\n")
		client.Do(t.Context(), command...) // misses and errors are wanted
	}
	for range 30 {
		send("GET", key)
	}
	for range 30 {
		send("SET", key, strings.Repeat(planted, 20), "EX", "60")
	}
	send("HSET", "user:ada."+planted+"@example.org", planted, planted)
	send("EVAL", "return '"+planted+"'", "0", planted)
	send("AUTH", planted, planted)
	send("NOSUCH", planted)
	recorded.WriteString(planted + " is no command\n")
	for _, statement := range []string{
		"SELECT id AS told FROM cards WHERE pin = '" + planted + "' /* " + planted + " */", "SELECT $x$" + planted + "$x$ FROM t -- " + planted,
		"ALTER ROLE ada PASSWORD E'\\'" + planted + "'", "SELECT 1 FROM t WHERE a = 'torn " + planted,
	} {
		appendFile(t, log, postgresLine(time.Now(), statement)+strings.Replace(postgresLine(time.Now(), planted), "LOG:", "ERROR:", 1))
	}
	exporter.await("the stampede and the query", func() bool {
		r := exporter.report()
		return len(r.Incidents) > 0 && r.Statements >= 3
	})

	settings := verbose(defaultSettings(debug), debug)
	settings.Logs.Patterns = []string{log}
	got, err := app.Analyze(t.Context(), app.AnalyzeOptions{Settings: settings, Inputs: []string{writeFile(t, "monitor.txt", recorded.String())}, Save: saved})
	if err != nil {
		t.Fatal(err)
	}
	outputs := map[string]string{"--save": unpackedFile(t, saved)}
	for _, path := range []string{"/", "/incidents", "/metrics", "/api/v1/report", "/api/v1/incidents"} {
		_, outputs[path] = get(t, exporter.addr, path)
	}
	for name, write := range map[string]func(io.Writer, *report.Report) error{
		"text": render.Text, "JSON": render.JSON, "Markdown": render.Markdown, "HTML": render.HTML,
	} {
		var out strings.Builder
		if err := write(&out, got); err != nil {
			t.Fatal(err)
		}
		outputs[name] = out.String()
	}
	outputs["the log"] = debug.String()
	for name, output := range outputs {
		if !strings.Contains(output, "session:") {
			t.Errorf("%s lacks the key that holds a secret", name)
		}
		if strings.Contains(output, planted) || strings.Contains(output, password) {
			t.Errorf("a secret shows in %s:\n%s", name, output)
		}
	}
}

// unpackedFile returns the body of a recording of one message.
func unpackedFile(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	unpacker, _ := zstd.NewReader(nil)
	defer unpacker.Close()
	body, err := unpacker.DecodeAll(data[len(wire.Magic)+5:], nil)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}
