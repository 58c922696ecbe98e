package frames

import (
	"slices"
	"sync"
	"sync/atomic"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	"guestwire.example/guestwire/internal/recent"
)

const (
	maxInstances       = 16384
	maxConnectionsEach = 16
	// This keeps one backend from pushing all others out by changing its id again and again.
	maxInstancesEach   = 8
	maxNameBytes       = 32
	maxInstanceIDBytes = 128
)

// seen holds what this process has seen of each backend instance: its connections, oldest first. A new connection tells
// the backend, which so learns that it was restored from a snapshot: it has the same instance id, and does not know of a
// connection or a call that took place. All clients share it, so that one made after the restore, or one of a clone,
// tells it too.
var seen = struct {
	sync.Mutex
	under recent.Map[[]*knownConnection]
}{under: recent.Map[[]*knownConnection]{Limit: maxInstances}}

type knownConnection struct {
	name        []byte
	arrivedCall atomic.Uint32
	// over is closed when the connection has ended.
	over <-chan struct{}
}

// A witness is one connection's part in that. The connection's lock guards it.
type witness struct {
	// history is what each call is to tell, until the backend has accepted one.
	history *pb.History
	// own is nil if the backend gave the connection no name.
	own        *knownConnection
	instanceID string
	// earlierIDs are the other instance ids under which this connection is filed.
	earlierIDs []string
	// toldWhole are those in history that had ended, of which there is no more to tell.
	toldWhole []*knownConnection
}

func newWitness(greeting *pb.Greeting, over <-chan struct{}) *witness {
	w := &witness{instanceID: greeting.InstanceId}
	if name := greeting.ConnectionName; len(name) > 0 && len(name) <= maxNameBytes {
		w.own = &knownConnection{name: name, over: over}
	}
	seen.Lock()
	defer seen.Unlock()
	others, _ := seen.under.Get(w.instanceID)
	if len(others) > 0 {
		w.history = &pb.History{InstanceId: w.instanceID}
	}
	for _, other := range others {
		select {
		case <-other.over:
			w.toldWhole = append(w.toldWhole, other)
		default:
		}
		known := &pb.KnownConnection{Name: other.name, ArrivedCall: other.arrivedCall.Load()}
		w.history.Connections = append(w.history.Connections, known)
	}
	w.fileLocked()
	return w
}

// arrived notes that the backend has got the OPEN of this call, and of all before it.
func (w *witness) arrived(call uint32) {
	if w.own != nil && call > w.own.arrivedCall.Load() {
		w.own.arrivedCall.Store(call)
	}
}

// accepted follows DATA. The backend has read the history and kept its instance id, so this connection now stands for the
// earlier ones.
func (w *witness) accepted() {
	if w.own != nil && len(w.toldWhole) > 0 {
		seen.Lock()
		defer seen.Unlock()
		forgetUnder(w.instanceID, w.toldWhole...)
	}
	w.history, w.toldWhole = nil, nil
}

// renewed keeps what is known under the old id, since the same snapshot may be restored again.
func (w *witness) renewed(instanceID string) {
	seen.Lock()
	defer seen.Unlock()
	if w.earlierIDs = append(w.earlierIDs, w.instanceID); len(w.earlierIDs) >= maxInstancesEach {
		forgetUnder(w.earlierIDs[0], w.own)
		w.earlierIDs = w.earlierIDs[1:]
	}
	w.instanceID, w.toldWhole = instanceID, nil
	w.fileLocked()
}

// file comes before each call, since other connections may have pushed this one out.
func (w *witness) file() {
	seen.Lock()
	defer seen.Unlock()
	w.fileLocked()
}

func (w *witness) fileLocked() {
	all, _ := seen.under.Get(w.instanceID)
	if w.own == nil || len(w.instanceID) > maxInstanceIDBytes || slices.Contains(all, w.own) {
		return
	}
	if all = append(all, w.own); len(all) > maxConnectionsEach {
		// The second oldest goes. The oldest may be the only one from before a restore that is yet to be told.
		all = slices.Delete(all, 1, 2)
	}
	seen.under.Set(w.instanceID, all)
}

// forgetUnder needs the lock of seen to be held.
func forgetUnder(instanceID string, connections ...*knownConnection) {
	all, _ := seen.under.Get(instanceID)
	if all = slices.DeleteFunc(all, func(c *knownConnection) bool { return slices.Contains(connections, c) }); len(all) > 0 {
		seen.under.Set(instanceID, all)
	} else {
		seen.under.Delete(instanceID)
	}
}
