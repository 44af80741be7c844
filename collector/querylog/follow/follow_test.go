package follow

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// rig is a directory of logs, a follower of it, and the lines that should come out.
type rig struct {
	*testing.T
	dir       string
	follower  *Follower
	now       time.Time
	serial    int
	got, want []string
	lulls     int
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return &rig{T: t, dir: t.TempDir(), now: time.Now()}
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) follow(pattern string) {
	var err error
	r.want = nil
	r.follower, err = New(Options{
		Pattern: r.path(pattern), Consume: r.consume,
		IsLog: func(sample []byte) bool { return bytes.Contains(sample, []byte("line ")) },
	})
	r.must(err)
	r.Cleanup(r.follower.Close)
}

func (r *rig) consume(_ string, stream io.Reader) error {
	pending, buffer := "", make([]byte, 700)
	for {
		n, err := stream.Read(buffer)
		lines := strings.Split(pending+string(buffer[:n]), "\n")
		r.got, pending = append(r.got, lines[:len(lines)-1]...), lines[len(lines)-1]
		if errors.Is(err, os.ErrDeadlineExceeded) {
			r.lulls++
		} else if errors.Is(err, io.EOF) {
			return nil
		}
	}
}

func (r *rig) append(name, text string) {
	f, err := os.OpenFile(r.path(name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	r.must(err)
	_, err = f.WriteString(text)
	r.must(errors.Join(err, f.Close()))
}

func (r *rig) lines(n int) (text string) {
	for range n {
		r.serial++
		r.want = append(r.want, fmt.Sprintf("line %06d", r.serial))
	}
	return strings.Join(r.want[len(r.want)-n:], "\n") + "\n"
}

func (r *rig) write(name string, n int) { r.append(name, r.lines(n)) }

func (r *rig) content(name string) string {
	data, err := os.ReadFile(r.path(name))
	r.must(err)
	return string(data)
}

func (r *rig) poll() { r.Helper(); r.must(r.follower.Poll(r.now)) }

func (r *rig) check() {
	r.Helper()
	r.poll()
	r.poll()
	if got, want := slices.Sorted(slices.Values(r.got)), slices.Sorted(slices.Values(r.want)); !slices.Equal(got, want) {
		r.Fatalf("read %d lines, want %d: %.200q", len(got), len(want), strings.Join(got, ","))
	}
}

func forEachPattern(t *testing.T, test func(*rig)) {
	t.Parallel()
	for _, pattern := range []string{"db.log", "db.log*", "*.log", "."} {
		t.Run(pattern, func(t *testing.T) {
			r := newRig(t)
			r.write("db.log", 200)
			r.follow(pattern)
			test(r)
		})
	}
}

func TestRename(t *testing.T) {
	forEachPattern(t, func(r *rig) {
		r.write("db.log", 3)
		r.must(os.Rename(r.path("db.log"), r.path("db.log.1")))
		r.append("db.log", "")
		r.check()
		r.now = r.now.Add(time.Hour)
		r.check()
		r.write("db.log.1", 3) // the server has not reopened its log
		r.write("db.log", 3)
		r.check()
		r.append("db.log.1.gz", "\x1f\x8b"+r.content("db.log.1"))
		r.must(os.Remove(r.path("db.log.1")))
		r.check()
		r.now = r.now.Add(linger)
		r.check()
		if i := slices.IndexFunc(r.follower.files, func(f *file) bool { return !f.listed }); i >= 0 {
			r.Errorf("%s is deleted and still held", r.follower.files[i].Path)
		}
	})
}

func TestCopyAndTruncate(t *testing.T) {
	forEachPattern(t, func(r *rig) {
		for round, after := range []int{500, 1, 2000, 3} {
			saved := fmt.Sprint("db.log.", round)
			r.write("db.log", 7)
			content := r.content("db.log")
			r.append(saved, content[:len(content)/2])
			if round%2 == 1 {
				r.check()
			}
			r.append(saved, content[len(content)/2:])
			if round == 3 {
				r.check()
				r.write("db.log", 2) // too late for the copy
				r.check()
			}
			r.must(os.Truncate(r.path("db.log"), 0))
			r.write("db.log", after)
			r.check()
		}
	})
}

func TestACopyThatIsAlreadyPacked(t *testing.T) {
	forEachPattern(t, func(r *rig) {
		r.write("db.log", 7)
		var packed strings.Builder
		packer := gzip.NewWriter(&packed)
		_, err := io.WriteString(packer, r.content("db.log"))
		r.must(errors.Join(err, packer.Close(), os.Truncate(r.path("db.log"), 0)))
		r.append("db.log.1.gz", packed.String())
		r.write("db.log", 3)
		r.check()
	})
}

func TestTruncationUnderAWriterThatDoesNotAppend(t *testing.T) {
	forEachPattern(t, func(r *rig) {
		r.write("db.log", 1)
		r.check()
		size := len(r.content("db.log"))
		r.must(errors.Join(os.Truncate(r.path("db.log"), 0), os.Truncate(r.path("db.log"), int64(size))))
		r.write("db.log", 5)
		r.check()
	})
}

func TestHalfWrittenLines(t *testing.T) {
	r := newRig(t)
	r.append("db.log", "line old\nline fi")
	r.follow("db.log")
	r.check()
	r.append("db.log", "rst\nline sec")
	if r.poll(); r.lulls != 0 {
		t.Error("a lull was reported while the file grew")
	}
	r.want = []string{"line first"}
	if r.check(); r.lulls == 0 {
		t.Error("no lull was reported")
	}
	r.append("db.log", "ond\n")
	r.want = append(r.want, "line second")
	r.check()
}

func TestWaitsForAFile(t *testing.T) {
	r := newRig(t)
	r.follow("later/db.log")
	if err := r.follower.Poll(r.now); !errors.Is(err, ErrNoFile) {
		t.Errorf("Poll gives %v", err)
	}
	r.must(os.Mkdir(r.path("later"), 0o700))
	r.write("later/db.log", 3)
	r.check()
}

func TestNewFilesWithTheSameBanner(t *testing.T) {
	r := newRig(t)
	r.follow(".")
	r.append("notes.txt", "no log\n")
	for day := range 3 * maxOpen {
		name := fmt.Sprintf("db-2026-01-01_%06d.log", day)
		r.append(name, "banner\n")
		r.poll()
		r.want = append(r.want, "banner")
		r.write(name, 2)
		r.now = r.now.Add(time.Second)
		for range 3 * maxOpen / statsPerPoll {
			r.poll()
		}
	}
	r.write("db-2026-01-01_000000.log", 2)
	for range 3 * maxOpen / statsPerPoll {
		r.poll()
	}
	r.check()
	if open := slices.DeleteFunc(slices.Clone(r.follower.files), func(f *file) bool { return f.handle == nil }); len(open) > maxOpen {
		t.Errorf("%d files are open", len(open))
	}
}

func TestRecordsInTwoFormatsCountOnce(t *testing.T) {
	r := newRig(t)
	const plain, csv = "pg-2026-01-01_000000.log", "pg-2026-01-01_000312.csv"
	r.append(csv, "")
	r.follow(".")
	r.append(plain, "line as text\n")
	r.poll()
	r.write(csv, 1)
	r.check()

	long := time.Now().Add(-time.Hour)
	r.must(os.Chtimes(r.path(csv), long, long))
	r.write(plain, 2) // csvlog has been turned off
	r.check()
}

func TestNames(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"pg.log", "pg.csv"}: true, {"pg.json", "pg.csv"}: true, {"pg.log.1.gz", "pg.json.2"}: true,
		{"postgresql.log.2026-01-01-10", "postgresql.log.2026-01-01-10.csv"}: true,
		{"pg.csv", "pg.log"}: false, {"db1.log", "db2.csv"}: false, {"a/pg.log", "b/pg.csv"}: false,
	} {
		if got := NameOf(pair[0]).YieldsTo(NameOf(pair[1])); got != want {
			t.Errorf("%v: %v", pair, got)
		}
	}
}
