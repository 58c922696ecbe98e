package guestwire

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"regexp"
)

// generatedID matches random ids. No name may have this form, so such a string needs no lookup.
var generatedID = regexp.MustCompile(`^[0-9a-f-]{24,}$`)

func newID() string {
	random := make([]byte, 16)
	rand.Read(random)
	return hex.EncodeToString(random)
}

func (e Executions) mayBeName(handle string) bool {
	return e.takesNames && e.channel.has("names") && !generatedID.MatchString(handle)
}

// idOf resolves a name to the id of the execution that has it. The caller then uses the id, so that a retry cannot
// reach a later execution that has taken the same name.
func (e Executions) idOf(ctx context.Context, handle string) (string, error) {
	if !e.mayBeName(handle) {
		return handle, nil
	}
	record, err := e.Get(ctx, handle)
	switch {
	case err == nil:
		return record.ID, nil
	case isGone(err), errors.Is(err, ErrInvalidArgument):
		// Treat the string as an id, and let the call itself respond. Cancel, for one, blocks an unknown id.
		return handle, nil
	}
	return "", err
}

// executionsUnder returns an Executions that is bound to an instance id, and accepts names as well as ids.
func (vm *VM) executionsUnder(instanceID string) Executions {
	return Executions{channel: vm.channel, instanceID: instanceID, takesNames: true}
}
