package strain

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/drover/drover/report"
)

// Build compiles drover, as it is released, to path.
func Build(ctx context.Context, path string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-o", path, "github.com/drover/drover/cmd/drover")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build drover: %w\n%s", err, out)
	}
	return nil
}

// Drover is a process of `drover run`.
type Drover struct {
	cmd  *exec.Cmd
	addr string
	log  strings.Builder
}

// Watch starts the binary on a Redis, and returns once it is attached.
func Watch(ctx context.Context, binary, redisAddr string, flags ...string) (*Drover, error) {
	return Run(ctx, binary, append([]string{"--redis.addr", redisAddr}, flags...)...)
}

// Run starts drover run, and returns once its first source is up.
func Run(ctx context.Context, binary string, flags ...string) (*Drover, error) {
	free, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	d := &Drover{addr: free.Addr().String()}
	_ = free.Close()
	d.cmd = exec.CommandContext(ctx, binary, append([]string{"run", "--web.listen-address", d.addr}, flags...)...)
	d.cmd.Env, d.cmd.Stderr = []string{}, &d.log // no DROVER_ variable changes the defaults
	if err := d.cmd.Start(); err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(20 * time.Second); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if report, err := d.Report(ctx); err == nil && len(report.Sources) > 0 && report.Sources[0].Up {
			return d, nil
		}
	}
	return nil, errors.New("drover did not attach:\n" + d.Stop())
}

// Addr returns the host:port on which it serves HTTP.
func (d *Drover) Addr() string { return d.addr }

// Signal sends a signal to the process.
func (d *Drover) Signal(signal os.Signal) error { return d.cmd.Process.Signal(signal) }

// Stop kills the process, and returns its log.
func (d *Drover) Stop() string {
	_ = d.cmd.Process.Kill()
	_ = d.cmd.Wait()
	return d.log.String()
}

// CPU returns the user and system time of a process that has been stopped.
func (d *Drover) CPU() time.Duration {
	return d.cmd.ProcessState.UserTime() + d.cmd.ProcessState.SystemTime()
}

// Report fetches the latest report.
func (d *Drover) Report(ctx context.Context) (*report.Report, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+d.addr+"/api/v1/report", nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var r report.Report
	return &r, json.NewDecoder(response.Body).Decode(&r)
}

// Stats returns the numbers in a server's INFO, by name.
func Stats(ctx context.Context, client *redis.Client) (map[string]float64, error) {
	text, err := client.Info(ctx).Result()
	stats := map[string]float64{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		if number, err := strconv.ParseFloat(value, 64); err == nil {
			stats[name] = number
		}
	}
	return stats, err
}
