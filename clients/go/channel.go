package guestwire

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
	rpc "guestwire.example/guestwire/gen/guestwire/v1/guestwirev1connect"
	"guestwire.example/guestwire/internal/transport"
)

const (
	// A short silence limit is meant to find a dead connection quickly. A busy guest may still need this long to answer
	// a call.
	minPatience = 10 * time.Second
	lingerLimit = 2 * time.Second
	// One cut may be chance. A second suggests that the link cannot carry the whole answer.
	cutAnswersBeforeParts = 2
	// How long the client tries to tell the backend that it has closed something, such as a watch. The backend would
	// also notice that by itself.
	farewellWait = 5 * time.Second
)

// A channel makes calls to one backend, and repeats them across lost connections. Each call has its own retries, which
// decide whether it may be sent again. All calls share one recovery, which waits for the backend to answer again.
type channel struct {
	target             string
	reconnect, silence time.Duration
	link               *transport.Link
	process            rpc.ProcessServiceClient
	files              rpc.FileServiceClient
	system             rpc.SystemServiceClient
	tunnel             rpc.TunnelServiceClient
	sessions           rpc.SessionServiceClient
	watches            rpc.WatchServiceClient
	sync               rpc.SyncServiceClient
	recovery           recovery
	// subscriptions are the watches and listeners, which end when the VM is closed.
	subscriptions cleanups
	confirmations confirmations

	// life ends when the channel is closed.
	life    context.Context
	endLife context.CancelCauseFunc
	info    atomic.Pointer[Info]
	token   atomic.Pointer[string]
	// nextToken is the new token in a Restored call that is under way. The backend may demand it before it answers that
	// call.
	nextToken atomic.Pointer[string]
	// halfDuplex is set once a proxy turns out not to carry bidirectional calls.
	halfDuplex atomic.Bool

	mu        sync.Mutex
	lingering int
	lingered  notifier
}

func newChannel(target, baseURL string, link *transport.Link, config Config) *channel {
	// Compression is turned off, so that the size of a message on the wire bounds its size in memory.
	options := connect.WithClientOptions(
		connect.WithCodec(codec{}), connect.WithAcceptCompression("gzip", nil, nil), connect.WithInterceptors(newWireChooser(baseURL)),
	)
	ch := &channel{
		target:    target,
		reconnect: config.Reconnect,
		silence:   config.Silence,
		link:      link,
		process:   rpc.NewProcessServiceClient(httpClient{}, baseURL, options),
		files:     rpc.NewFileServiceClient(httpClient{}, baseURL, options),
		system:    rpc.NewSystemServiceClient(httpClient{}, baseURL, options),
		tunnel:    rpc.NewTunnelServiceClient(httpClient{}, baseURL, options),
		sessions:  rpc.NewSessionServiceClient(httpClient{}, baseURL, options),
		sync:      rpc.NewSyncServiceClient(httpClient{}, baseURL, options),
		watches:   rpc.NewWatchServiceClient(httpClient{}, baseURL, options),
	}
	ch.recovery = recovery{probe: ch.probe, tell: config.OnConnection, turn: make(chan struct{}, 1)}
	ch.confirmations.channel = ch
	ch.life, ch.endLife = context.WithCancelCause(context.Background())
	ch.token.Store(&config.Token)
	return ch
}

// open waits for the backend's first answer.
func (ch *channel) open(ctx context.Context, limit time.Duration) error {
	var err *Error
	late := ""
	if limit == 0 {
		err = ch.probe(ctx)
	} else if err = ch.recovery.wait(ctx, limit); err != nil && err.origin != fromDeadEnd {
		late = fmt.Sprint(" within ", limit)
	}
	switch {
	case err == nil:
		return nil
	case err.Code == ErrUnavailable:
		return &Error{Code: ErrUnavailable, Message: fmt.Sprintf("cannot reach %s%s: %s", ch.target, late, err.Message), Err: err.Err}
	}
	return err
}

func (ch *channel) probe(ctx context.Context) *Error {
	a := ch.newRetries().begin(ctx, 0, 0)
	defer a.end()
	info, err := callUnary(a, ch.system.Info, &pb.InfoRequest{})
	if err != nil {
		return a.explain(err)
	}
	ch.updateInfo(info)
	return nil
}

func (ch *channel) updateInfo(info *Info) {
	ch.info.Store(info)
	ch.link.Private.Store(!ch.has("resume"))
}

func (ch *channel) has(capability string) bool {
	return slices.Contains(ch.info.Load().GetCapabilities(), capability)
}

func (ch *channel) limits() *pb.Limits { return ch.info.Load().GetLimits() }

// heartbeat is the longest time for which a sound backend leaves a stream silent.
func (ch *channel) heartbeat() time.Duration {
	return min(reported(ch.limits().GetHeartbeatMs(), 15*time.Second), 10*time.Minute)
}

// reported is a backend's limit, or the usual one where it reports none.
func reported(ms uint32, usual time.Duration) time.Duration {
	return cmp.Or(time.Duration(ms)*time.Millisecond, usual)
}

// patience is the time limit for a call that the backend may hold for this long. A dead connection is noticed sooner,
// by its silence.
func (ch *channel) patience(hold time.Duration) time.Duration {
	return hold + max(2*ch.silence, minPatience)
}

func (ch *channel) adoptNewerToken(refused string) bool {
	newer := cmp.Or(ch.nextToken.Load(), ch.token.Load())
	ch.token.Store(newer)
	return *newer != refused
}

type callOptions struct {
	// hold is how long the backend may wait before it answers, as it does in a long poll.
	hold time.Duration
	// dataBytes is how much the answer may hold beside a record.
	dataBytes int64
	retries   *retries
}

type unaryMethod[Request, Response any] = func(context.Context, *Request) (*Response, error)

// call makes a unary call, and repeats it for as long as its retries allow.
func call[Request, Response any](
	ctx context.Context, ch *channel, method unaryMethod[Request, Response], request *Request, options callOptions,
) (*Response, error) {
	return callOrFetch(ctx, ch, method, request, options, nil)
}

// callOrFetch is call with another way to get an answer that keeps being cut short. If fetchInParts returns neither an
// answer nor an error, the call is repeated as usual.
func callOrFetch[Request, Response any](
	ctx context.Context, ch *channel, method unaryMethod[Request, Response], request *Request, options callOptions,
	fetchInParts func() (*Response, error),
) (*Response, error) {
	if options.retries == nil {
		options.retries = ch.newRetries()
	}
	for {
		response, err := callOnce(ctx, method, request, options)
		if err == nil {
			return response, nil
		}
		if err := options.retries.after(ctx, err); err != nil {
			return nil, err
		}
		if fetchInParts != nil && options.retries.cutAnswers == cutAnswersBeforeParts {
			if response, err := fetchInParts(); response != nil || err != nil {
				return response, err
			}
			fetchInParts = nil
		}
	}
}

func callOnce[Request, Response any](
	ctx context.Context, method unaryMethod[Request, Response], request *Request, options callOptions,
) (*Response, error) {
	if ctx.Err() != nil {
		return nil, aborted(ctx)
	}
	a := options.retries.begin(ctx, options.hold, options.dataBytes)
	defer a.end()
	response, err := callUnary(a, method, request)
	if err != nil {
		if a.answerBegan {
			options.retries.cutAnswers++
		}
		return nil, a.explain(err)
	}
	options.retries.answered()
	return response, nil
}

func callUnary[Request, Response any](a *attempt, method unaryMethod[Request, Response], request *Request) (*Response, error) {
	a.response = connect.NewResponse(new(Response))
	return method(a.ctx, request)
}

// linger runs background work, such as a last acknowledgement, which gets a moment to end before close cuts it off.
func (ch *channel) linger(work func()) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.lingering++
	go func() {
		work()
		ch.mu.Lock()
		defer ch.mu.Unlock()
		ch.lingering--
		ch.lingered.notify()
	}()
}

func (ch *channel) closedByCaller() *Error {
	return newError(ErrAborted, "the connection to %s was closed by this client", ch.target)
}

func (ch *channel) close(reason error) {
	ctx, cancel := context.WithTimeout(ch.life, lingerLimit)
	defer cancel()
	ch.mu.Lock()
	for ch.lingering > 0 && ch.lingered.wait(ctx, &ch.mu) == nil {
	}
	ch.mu.Unlock()
	ch.confirmations.flush(ctx)
	ch.endLife(clientCause{reason})
	ch.link.Close()
}
