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
	mu              sync.Mutex
	instances       recent.Map[string]
	firstInstanceID string
}

// instanceFor returns the instance that the command's start is to name, and whether its id is a chosen one that is new.
// All ids are new once the backend has started afresh.
func (c *chosenIDs) instanceFor(cmd *Cmd, info *Info) (instanceID string, firstUse bool) {
	instanceID = cmp.Or(cmd.InstanceID, info.GetInstanceId())
	if cmd.ID == "" || info.GetFirstInstanceId() == "" {
		return instanceID, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.firstInstanceID != info.GetFirstInstanceId() {
		c.firstInstanceID, c.instances = info.GetFirstInstanceId(), recent.Map[string]{Limit: maxChosenIDs}
	}
	if usedUnder, ok := c.instances.Get(cmd.ID); ok {
		return cmp.Or(cmd.InstanceID, usedUnder), false
	}
	c.instances.Set(cmd.ID, instanceID)
	return instanceID, true
}

func (c *chosenIDs) forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.instances.Delete(id)
}
