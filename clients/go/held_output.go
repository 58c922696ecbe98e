package guestwire

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const (
	// Past this count an execution is not remembered here. The backend frees it once its owner counts as gone.
	maxHeldExecutions = 65536
	// Since the backend frees them in the end anyway, freeing is not worth a long wait for a guest that may be gone.
	freeCallLimit = 15 * time.Second
)

// heldOutput remembers the finished executions of this client whose output or ending the backend still keeps for it.
type heldOutput struct {
	mu sync.Mutex
	// lastAcks has for each id the Ack that frees its log, or nil where all of that is acknowledged.
	lastAcks map[string]*pb.AckRequest
}

// add remembers a finished execution. ack must hold the owner's key and epoch, and its cursor is set here to the end of
// the log.
func (h *heldOutput) add(ack *pb.AckRequest, record *Record) {
	id := ack.Id
	if ack.Cursor = uint64(record.OutputBytes); record.Acknowledged >= record.OutputBytes {
		ack = nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lastAcks == nil {
		h.lastAcks = map[string]*pb.AckRequest{}
	}
	if len(h.lastAcks) < maxHeldExecutions {
		h.lastAcks[id] = ack
	}
}

func (h *heldOutput) remove(id string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.lastAcks, id)
}

// freeAll acknowledges each log to its end, read or not, and confirms the ending.
func (h *heldOutput) freeAll(ctx context.Context, ch *channel) {
	h.mu.Lock()
	lastAcks := h.lastAcks
	h.lastAcks = nil
	h.mu.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cancelsAtOnce)
	for id, ack := range lastAcks {
		group.Go(func() (err error) {
			if ack != nil {
				ctx, cancel := context.WithTimeout(ctx, freeCallLimit)
				defer cancel()
				_, err = call(ctx, ch, ch.process.Ack, ack, callOptions{retries: ch.retriesWithin(lastAckLimit)})
			}
			if err == nil {
				ch.confirmations.add(id, 0)
			} else if errors.Is(err, ErrUnavailable) || errors.Is(err, ErrAborted) {
				return err
			}
			// Any other refusal means that the execution is gone, or is another owner's.
			return nil
		})
	}
	group.Wait()
}
