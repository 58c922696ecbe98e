package guestwire

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"regexp"
)

// No name may look like this, so such a text needs no looking up.
var generatedID = regexp.MustCompile(`^[0-9a-f-]{24,}$`)

func newID() string {
	random := make([]byte, 16)
	rand.Read(random)
	return hex.EncodeToString(random)
}

func (e Executions) mayBeName(handle string) bool {
	return e.takesNames && e.channel.has("names") && !generatedID.MatchString(handle)
}

// idOf turns a name into the id of the execution that has it. The call that follows takes the id, so that its repeat
// cannot reach the name's next holder.
func (e Executions) idOf(ctx context.Context, handle string) (string, error) {
	if !e.mayBeName(handle) {
		return handle, nil
	}
	record, err := e.Get(ctx, handle)
	switch {
	case err == nil:
		return record.ID, nil
	case isGone(err), errors.Is(err, ErrInvalidArgument):
		// The call itself says what that means for it. A Cancel bars the id.
		return handle, nil
	}
	return "", err
}

// executionsUnder takes names as well as ids.
func (vm *VM) executionsUnder(instanceID string) Executions {
	return Executions{channel: vm.channel, instanceID: instanceID, takesNames: true}
}
