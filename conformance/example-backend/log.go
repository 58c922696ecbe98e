// This file keeps an execution's log: all that its owner has not acknowledged, and the newest bytes as history.
// Rules: 5.7, 8.5, 8.6, 8.8, 8.11, 8.19.

package main

import (
	"bytes"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const maxOutputEvent = 64 * kib

// outputLog has two parts, so that output from children after the final status cannot evict output that the owner has
// yet to read.
type outputLog struct {
	own          span // What came before the final status.
	later        span // What came after it. It follows on from own.
	acknowledged uint64
	retain       uint64
}

// span is a contiguous part of the log. Its bytes are never overwritten, so an event can share them without a copy.
type span struct {
	start   uint64
	data    []byte
	streams []byte // The stream of each byte of data.
}

func historySize(r *pb.SpawnRequest) uint64 {
	if r.GeneratedId {
		return valueOr(r.RetainBytes, uint64(limits.RetainBytes))
	}
	return valueOr(r.RetainBytes, uint64(limits.DetachedRetainBytes))
}

func (l *outputLog) end() uint64            { return l.later.end() }
func (l *outputLog) unacknowledged() uint64 { return l.own.end() - l.acknowledged }
func (l *outputLog) lostHistory() bool      { return l.later.start > l.own.end() }

func (l *outputLog) retainedFrom() uint64 {
	if l.lostHistory() {
		return l.later.start
	}
	return l.own.start
}

func (l *outputLog) add(stream pb.OutputStream, data []byte) {
	l.own.add(stream, data)
	l.later.start = l.own.end()
	l.trim()
}

func (l *outputLog) addHistory(stream pb.OutputStream, data []byte) {
	l.later.add(stream, data)
	l.trim()
}

func (l *outputLog) acknowledge(cursor uint64) {
	l.acknowledged = max(l.acknowledged, min(cursor, l.own.end()))
	l.trim()
}

func (l *outputLog) trim() {
	history := l.end() - min(l.end(), l.retain)
	l.own.dropBefore(min(history, l.acknowledged))
	l.later.dropBefore(history)
}

// read gives either the output of one stream that follows cursor, or the gap there. Neither goes past until.
func (l *outputLog) read(cursor, until uint64) (*pb.Output, *pb.Gap) {
	s := &l.own
	if cursor >= s.end() || len(s.data) == 0 && l.lostHistory() {
		s = &l.later
	}
	if cursor < s.start {
		next := min(s.start, until)
		return nil, &pb.Gap{Bytes: next - cursor, Cursor: next}
	}
	first, most := cursor-s.start, min(until, s.end(), cursor+maxOutputEvent)-s.start
	last := first + 1
	for last < most && s.streams[last] == s.streams[first] {
		last++
	}
	return &pb.Output{Stream: pb.OutputStream(s.streams[first]), Cursor: s.start + last, Data: s.data[first:last]}, nil
}

func (s *span) end() uint64 { return s.start + uint64(len(s.data)) }

func (s *span) add(stream pb.OutputStream, data []byte) {
	s.data = append(s.data, data...)
	s.streams = append(s.streams, bytes.Repeat([]byte{byte(stream)}, len(data))...)
}

func (s *span) dropBefore(cursor uint64) {
	if cursor > s.start {
		s.start, s.data, s.streams = cursor, s.data[cursor-s.start:], s.streams[cursor-s.start:]
	}
}
