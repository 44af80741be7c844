package app

import (
	"fmt"
	"io"
	"time"
)

const progressEvery = 250 * time.Millisecond

// showProgress keeps one line of a terminal up to date until hide is called, which wipes it. Work
// that ends at once shows nothing, and neither does a nil terminal.
func showProgress(terminal io.Writer, line func() string) (hide func()) {
	if terminal == nil {
		return func() {}
	}
	stop, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		width := 0
		for {
			// The cursor goes back to the start, so that a log line overwrites this one.
			select {
			case <-ticker.C:
				text := line()
				width = max(width, len(text))
				_, _ = fmt.Fprintf(terminal, "%-*s\r", width, text)
			case <-stop:
				if width > 0 {
					_, _ = fmt.Fprintf(terminal, "%*s\r", width, "")
				}
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-done
	}
}
