package guestwire

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "guestwire.example/guestwire/gen/guestwire/v1"
)

const entropyBytes = 32

type (
	// Info says what the backend is and can do: its instance id, capabilities, limits and defaults.
	Info = pb.InfoResponse
	// Stats has the kernel's figures for the guest, and the backend's own counts.
	Stats = pb.StatsResponse
	// Defaults is what new executions start with.
	Defaults = pb.Defaults
)

// A DefaultsChange is merged into the defaults. What is empty stays as it is.
type DefaultsChange struct {
	// Env sets variables, each as "NAME=value". UnsetEnv removes them by name.
	Env, UnsetEnv []string
	// A pointer to "" returns to what the agent was started with.
	User, Workspace *string
	// At the expiry everything is stopped, and nothing more starts. Give one of the two. Forever lifts it.
	ExpiresAt time.Time
	ExpiresIn time.Duration
}

// RestoredOptions is what changes along with the instance id.
type RestoredOptions struct {
	// Clock sets the guest's wall clock.
	Clock time.Time
	// Token is the one that every later call needs. This client switches to it.
	Token    string
	Defaults *DefaultsChange
}

// Info returns what the backend last said: at the connect, after a redial, or to RefreshInfo.
func (vm *VM) Info() *Info { return proto.CloneOf(vm.channel.info.Load()) }

// RefreshInfo asks the backend again.
func (vm *VM) RefreshInfo(ctx context.Context) (*Info, error) {
	if err := vm.channel.refreshInfo(ctx); err != nil {
		return nil, err
	}
	return vm.Info(), nil
}

func (ch *channel) refreshInfo(ctx context.Context) error {
	info, err := call(ctx, ch, ch.system.Info, &pb.InfoRequest{}, callOptions{})
	if err == nil {
		ch.learn(info)
	}
	return err
}

// Stats says how the guest and the backend are doing.
func (vm *VM) Stats(ctx context.Context) (*Stats, error) {
	return call(ctx, vm.channel, vm.channel.system.Stats, &pb.StatsRequest{}, callOptions{})
}

// SetDefaults changes what later executions start with.
func (vm *VM) SetDefaults(ctx context.Context, change DefaultsChange) (*Defaults, error) {
	request, err := change.request()
	if err != nil {
		return nil, err
	}
	response, err := call(ctx, vm.channel, vm.channel.system.SetDefaults, request, callOptions{})
	if err != nil {
		return nil, err
	}
	info := vm.Info()
	info.Defaults = proto.CloneOf(response.Defaults)
	vm.channel.learn(info)
	return response.Defaults, nil
}

// Restored is to be called by whoever restores or clones a snapshot. It renews the instance id, and returns the Info
// that holds from then on. It also gives the guest's kernel fresh entropy. Executions go on.
func (vm *VM) Restored(ctx context.Context, options RestoredOptions) (*Info, error) {
	ch, request := vm.channel, &pb.RestoredRequest{Clock: wireTime(options.Clock), Entropy: make([]byte, entropyBytes)}
	rand.Read(request.Entropy)
	err := checkToken(options.Token)
	if err == nil && options.Defaults != nil {
		request.Defaults, err = options.Defaults.request()
		err = cmp.Or(ch.need("defaults"), err)
	}
	if err != nil {
		return nil, err
	}
	if options.Token != "" {
		request.Token = &options.Token
		ch.nextToken.Store(request.Token)
		defer ch.nextToken.Store(nil)
	}
	if _, err := call(ctx, ch, ch.system.Restored, request, callOptions{}); err != nil {
		return nil, err
	}
	if request.Token != nil {
		ch.token.Store(request.Token)
	}
	return vm.RefreshInfo(ctx)
}

// Shutdown stops every execution and powers the guest off.
func (vm *VM) Shutdown(ctx context.Context) error {
	return change(ctx, vm.channel, vm.channel.system.Shutdown, &pb.ShutdownRequest{})
}

func (c DefaultsChange) request() (*pb.SetDefaultsRequest, error) {
	env, err := wireEnv(c.Env)
	request := &pb.SetDefaultsRequest{Env: env, UnsetEnv: c.UnsetEnv, User: c.User, Workspace: c.Workspace}
	switch {
	case !c.ExpiresAt.IsZero() && c.ExpiresIn != 0:
		return nil, invalid("ExpiresAt", "excludes ExpiresIn")
	case !c.ExpiresAt.IsZero():
		request.Expiry = &pb.SetDefaultsRequest_ExpiresAt{ExpiresAt: wireTime(c.ExpiresAt)}
	case c.ExpiresIn == Forever:
		request.Expiry = &pb.SetDefaultsRequest_NeverExpires{NeverExpires: true}
	case c.ExpiresIn != 0:
		request.Expiry = &pb.SetDefaultsRequest_ExpiresInMs{ExpiresInMs: uint64(max(c.ExpiresIn, 0).Milliseconds())}
	}
	return request, err
}

func wireTime(at time.Time) *timestamppb.Timestamp {
	if at.IsZero() {
		return nil
	}
	return timestamppb.New(at)
}
