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
	// Defaults holds the settings that new executions start with.
	Defaults = pb.Defaults
)

// A DefaultsChange changes the settings that new executions start with. A zero field keeps its current value.
type DefaultsChange struct {
	// Env sets variables, each as "NAME=value". UnsetEnv removes them by name.
	Env, UnsetEnv []string
	// User and Workspace set the default user and directory. A pointer to "" restores the agent's initial value.
	User, Workspace *string
	// ExpiresAt and ExpiresIn set the time at which the agent stops every execution and refuses new ones. Set at most
	// one of them. An ExpiresIn of Forever removes the expiry.
	ExpiresAt time.Time
	ExpiresIn time.Duration
}

// RestoredOptions holds the changes that [VM.Restored] makes in the same step as renewing the instance id.
type RestoredOptions struct {
	// Clock sets the guest's wall clock.
	Clock time.Time
	// Token is a new bearer token, which every later call must present. This client switches to it.
	Token    string
	Defaults *DefaultsChange
}

// Info returns the backend's version, capabilities and limits, as of the last connect, reconnect or RefreshInfo.
func (vm *VM) Info() *Info { return proto.CloneOf(vm.channel.info.Load()) }

// RefreshInfo fetches the backend's information again, and returns it.
func (vm *VM) RefreshInfo(ctx context.Context) (*Info, error) {
	if err := vm.channel.refreshInfo(ctx); err != nil {
		return nil, err
	}
	return vm.Info(), nil
}

func (ch *channel) refreshInfo(ctx context.Context) error {
	info, err := call(ctx, ch, ch.system.Info, &pb.InfoRequest{}, callOptions{})
	if err == nil {
		ch.updateInfo(info)
	}
	return err
}

// Stats returns the guest's use of memory, CPU and disks, and the backend's own counts.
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
	vm.channel.updateInfo(info)
	return response.Defaults, nil
}

// Restored tells the agent that the guest was restored or cloned from a snapshot. Call it after every restore. The
// agent takes a new instance id and reseeds the kernel's random generator, and executions keep running. It returns the
// new Info.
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
