package guestwire

import (
	"cmp"
	"sync"

	"guestwire.example/guestwire/internal/recent"
)

const maxChosenIDs = 4096

// chosenIDs holds the instance under which this client first sent each of its latest chosen ids. A later start under one
// of them names that instance, so a guest that has gone back to a snapshot refuses it where it would otherwise run it again.
type chosenIDs struct {
	mu        sync.Mutex
	instances recent.Map[string]
}

// instanceFor returns the instance that the command's start is to name. If its id is a chosen one that is new, it also
// returns the key for forget. An id is new again once the backend has started afresh.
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
