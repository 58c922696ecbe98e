package guestwire

import (
	"cmp"
	"sync"

	"guestwire.example/guestwire/internal/recent"
)

const maxChosenIDs = 4096

// chosenIDs remembers, for each of the latest ids that the application chose, the instance id under which it was first
// sent. A later start under the same id names that instance. A guest that was restored from a snapshot, and has
// forgotten the first run, then refuses the start and does not run it again.
type chosenIDs struct {
	mu        sync.Mutex
	instances recent.Map[string]
}

// instanceFor returns the instance id that the command's start must name. For a chosen id that is used for the first
// time, it also returns the key for forget. The key includes first_instance_id, because an id is new again once the
// backend has started afresh.
func (c *chosenIDs) instanceFor(cmd *Cmd, info *Info) (instanceID, newKey string) {
	instanceID = cmp.Or(cmd.InstanceID, info.GetInstanceId())
	if cmd.ID == "" || info.GetFirstInstanceId() == "" {
		return instanceID, ""
	}
	key := info.GetFirstInstanceId() + "/" + cmd.ID
	c.mu.Lock()
	defer c.mu.Unlock()
	if usedUnder, ok := c.instances.Get(key); ok {
		return cmp.Or(cmd.InstanceID, usedUnder), ""
	}
	c.instances.Limit = maxChosenIDs
	c.instances.Set(key, instanceID)
	return instanceID, key
}

func (c *chosenIDs) forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.instances.Delete(key)
}
