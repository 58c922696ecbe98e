package main

import (
	"context"
	"io"
	"iter"
	"reflect"
	"sync"
)

// A sequence wraps an iterator of items and errors as a handle with Next and Close, which TypeScript's iterators have.
type sequence struct {
	ctx    context.Context
	cancel context.CancelFunc

	mu   sync.Mutex
	next func() (item, err reflect.Value, ok bool)
	stop func()
}

// newSequence wraps an iterator. ctx must be the context that the iterator was created with.
func newSequence(ctx context.Context, cancel context.CancelFunc, items reflect.Value) *sequence {
	s := &sequence{ctx: ctx, cancel: cancel}
	s.next, s.stop = iter.Pull2(items.Seq2())
	return s
}

func (s *sequence) Next() (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	item, failure, ok := s.next()
	if !ok || s.ctx.Err() != nil {
		return nil, io.EOF
	}
	err, _ := failure.Interface().(error)
	return item.Interface(), err
}

func (s *sequence) Close() {
	s.cancel()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
}
