// Driver lets the conformance suite judge this client. docs/drivers.md describes its lines.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"log"
	"os"
	"sync"
)

const maxLineBytes = 16 << 20

type object = map[string]any

// A request has the fields of every operation.
type request struct {
	Ref, Of int
	Op      string

	Target, Token                  string
	WaitMs, ReconnectMs, SilenceMs *int64

	Command, Line, Script, Cwd, User, ID, Name, Session string
	Args                                                []any
	Env, Labels                                         map[string]string
	TimeoutMs, KillGraceMs                              *int64
	MergeStderr, NoTimeout, GeneratedID                 bool
	Login                                               *bool
	Data                                                []byte
	File, OnOverflow                                    string
	MaxOutputBytes                                      int64

	Handle, OwnerKey, Stream, Scope                    string
	OpenStdin, Detached, ManualAck, ReadOnly, Takeover bool
	Cursor, PauseMs                                    int64
	Cols, Rows                                         int
	Signal                                             any
	Statuses                                           []string

	Path, Destination                   string
	Mode                                *uint32
	CreateParents, Exclusive, Recursive bool
	Follow                              *bool
	Offset                              int64
	Length                              *int64
	Port                                int

	On, Method, Keep string
	Options          object

	// abort ends the request's context.
	abort context.CancelFunc
}

func main() {
	var writing sync.Mutex
	answers := json.NewEncoder(os.Stdout)
	reply := func(ref int, answer object) {
		writing.Lock()
		defer writing.Unlock()
		answer["ref"] = ref
		if err := answers.Encode(answer); err != nil {
			log.Fatal(err)
		}
	}
	// Each request's context stays alive after the answer, because cancelling it would stop a spawned program.
	aborts := map[int]context.CancelFunc{}
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		var r request
		if err := json.Unmarshal(lines.Bytes(), &r); err != nil {
			log.Fatal(err)
		}
		operation, known := operations[r.Op]
		switch {
		case r.Op == "abort":
			aborts[r.Of]()
			reply(r.Ref, object{"ok": object{}})
		case !known:
			reply(r.Ref, object{"unsupported": true})
		default:
			ctx, abort := context.WithCancel(context.Background())
			aborts[r.Ref], r.abort = abort, abort
			go func() { reply(r.Ref, describeOutcome(operation(ctx, r))) }()
		}
	}
	if err := lines.Err(); err != nil {
		log.Fatal(err)
	}
}
