package guestwire

import (
	"sync"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

// methodRules is what the schema's options say of a method.
type methodRules struct {
	// capability is what a backend must declare to serve the method. It is empty if every backend serves it.
	capability string
	// repeatable is true if the call may be sent again after a lost connection. If that needs a key, this client sets
	// one.
	repeatable bool
}

var rulesByProcedure sync.Map

func rulesOf(spec connect.Spec) methodRules {
	if known, ok := rulesByProcedure.Load(spec.Procedure); ok {
		return known.(methodRules)
	}
	options := spec.Schema.(protoreflect.MethodDescriptor).Options()
	repeat := proto.GetExtension(options, pb.E_Repeat).(pb.Repeat)
	rules := methodRules{
		capability: proto.GetExtension(options, pb.E_Capability).(string),
		repeatable: repeat == pb.Repeat_REPEAT_SAFE || repeat == pb.Repeat_REPEAT_WITH_KEY,
	}
	rulesByProcedure.Store(spec.Procedure, rules)
	return rules
}

// need returns an error unless the backend has the capability. Call it before sending a field that such a backend would
// silently ignore.
func (ch *channel) need(capability string) error {
	if ch.has(capability) {
		return nil
	}
	return lacking(capability)
}

func lacking(capability string) *Error {
	err := newError(ErrUnsupported, "the backend lacks the capability %q", capability)
	err.Capability = capability
	return err
}
