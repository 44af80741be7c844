package origin

import (
	"context"
	"time"
)

type Loader struct{}

func New(Config, []string) (*Loader, error)                    { return &Loader{}, nil }
func (*Loader) Load(context.Context, []string) (Answer, error) { return Answer{}, nil }
func (*Loader) Timeout() time.Duration                         { return 0 }
func (*Loader) BreakerOpen() bool                              { return false }
func (*Loader) Close()                                         {}
