package follow

import (
	"io"
	"iter"
	"os"
)

// maxLulls is enough for a consumer to give up waiting for the rest of a record.
const maxLulls = 64

// stream runs a consumer as a coroutine of the poller, so that nothing is queued between the two.
type stream struct {
	resume func() (struct{}, bool)
	stop   func()
	pause  func(struct{}) bool
	source io.Reader
	err    error
	// lulls is how many more quiet polls the consumer hears of.
	lulls int
	lull  bool
}

func newStream(consume func(io.Reader) error) *stream {
	s := &stream{}
	s.resume, s.stop = iter.Pull(func(pause func(struct{}) bool) {
		s.pause = pause
		s.err = consume(s)
	})
	return s
}

// feed returns when the consumer has read all of source, or has ended.
func (s *stream) feed(source io.Reader) (running bool) {
	s.source = source
	_, running = s.resume()
	return running
}

// settle tells the consumer that no more has come, so that it can take its last record as whole.
func (s *stream) settle() (running bool) {
	if s.lulls == 0 {
		return true
	}
	s.lulls, s.lull = s.lulls-1, true
	return s.feed(nil)
}

func (s *stream) Read(p []byte) (int, error) {
	for len(p) > 0 {
		if s.lull {
			s.lull = false
			return 0, os.ErrDeadlineExceeded
		}
		if s.source != nil {
			n, err := s.source.Read(p)
			if err != nil {
				s.source = nil
			}
			if n > 0 {
				s.lulls = maxLulls
				return n, nil
			}
		} else if !s.pause(struct{}{}) {
			return 0, io.EOF
		}
	}
	return 0, nil
}
