package kafka

import (
	"context"
	"errors"
)

type Producer struct{}

func NewProducer(c Config, topic string, queueBytes int) *Producer { return &Producer{} }
func (p *Producer) Send(Record)                                    {}
func (p *Producer) SendWait(context.Context, Record) error         { return errors.ErrUnsupported }
func (p *Producer) Flush(context.Context) error                    { return errors.ErrUnsupported }
func (p *Producer) Run(context.Context) error                      { return errors.ErrUnsupported }
func (p *Producer) Status() Status                                 { return Status{} }
