package executor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	cerrdefs "github.com/containerd/errdefs"
	dockercontainer "github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/client"

	"github.com/dashback/sandbox/internal/frame"
)

const (
	ownerLabel    = "com.dashback.sandbox.owner"
	protocolLabel = "com.dashback.sandbox.protocol"
	toolsLabel    = "com.dashback.sandbox.tools"

	rebuild = "build it with `worker image` or `make image`"

	// engineTimeout bounds the start or the removal of a container, on a busy host.
	engineTimeout = time.Minute
	// outagePatience is how long a removal waits for an engine that doesn't answer.
	outagePatience = 2 * time.Second
)

// image is a sandbox image that has been checked.
type image struct {
	id    string
	tools []string
}

func connect(host string) (*client.Client, error) {
	opts := []client.Opt{client.FromEnv, client.WithAPIVersionNegotiation()}
	if host != "" {
		opts = append(opts, client.WithHost(host))
	}
	docker, err := client.NewClientWithOpts(opts...)
	if err != nil {
		return nil, fmt.Errorf("bad Docker settings (%w); check DOCKER_HOST", err)
	}
	return docker, nil
}

func (p *Pool) unreachable(err error) error {
	return fmt.Errorf("the Docker engine at %s can't be reached; start it, or check DOCKER_HOST and this user's access to it: %w",
		p.docker.DaemonHost(), err)
}

// checkEngine refuses an engine that would accept a limit and not apply it.
func checkEngine(info system.Info, runtime string) error {
	var dropped []string
	for _, limit := range []struct {
		name    string
		applied bool
	}{
		{"memory", info.MemoryLimit},
		{"swap", info.SwapLimit},
		{"CPU", info.CPUCfsQuota && info.CPUCfsPeriod},
		{"process", info.PidsLimit},
	} {
		if !limit.applied {
			dropped = append(dropped, limit.name)
		}
	}
	if len(dropped) > 0 {
		return fmt.Errorf("the Docker engine would drop these limits: %s; enable their cgroup controllers (see the warnings of `docker info`)",
			strings.Join(dropped, ", "))
	}
	if !slices.ContainsFunc(info.SecurityOptions, func(option string) bool {
		return strings.HasPrefix(option, "name=seccomp") && !strings.Contains(option, "profile=unconfined")
	}) {
		return errors.New("the Docker engine applies no seccomp profile; run it with its default one")
	}
	// A name with dots is a containerd shim, which needs no registration.
	if _, known := info.Runtimes[runtime]; runtime != "" && !known && !strings.Contains(runtime, ".") {
		return fmt.Errorf("the Docker engine has no runtime %q; register it under \"runtimes\" in daemon.json", runtime)
	}
	return nil
}

func (p *Pool) inspectImage(ctx context.Context) (image, error) {
	name := p.cfg.Image
	found, err := p.docker.ImageInspect(ctx, name)
	switch {
	case cerrdefs.IsNotFound(err):
		return image{}, fmt.Errorf("the image %s is missing; %s", name, rebuild)
	case cerrdefs.IsInvalidArgument(err):
		return image{}, fmt.Errorf("%q is not an image's name: %w", name, err)
	case err != nil:
		return image{}, p.unreachable(err)
	case found.Config == nil || found.Config.Labels[protocolLabel] == "":
		return image{}, fmt.Errorf("%s is not a sandbox image; %s", name, rebuild)
	}
	config := found.Config
	switch version := config.Labels[protocolLabel]; {
	case version != strconv.Itoa(frame.Version):
		return image{}, fmt.Errorf("the supervisor in %s is version %s, and this worker needs %d; %s", name, version, frame.Version, rebuild)
	case config.User != p.user() && (config.User != "agent" || p.user() != "1000:1000"):
		return image{}, fmt.Errorf("the user of %s is %q, and this worker needs %s; as the worker's user, %s", name, config.User, p.user(), rebuild)
	case len(config.Volumes) > 0:
		return image{}, fmt.Errorf("%s declares a VOLUME, which would keep files from one command to the next; remove it", name)
	}
	return image{found.ID, strings.FieldsFunc(config.Labels[toolsLabel], func(r rune) bool { return r == ',' })}, nil
}

func (p *Pool) user() string { return fmt.Sprintf("%d:%d", p.cfg.UID, p.cfg.GID) }

// removeContainer returns nil only when the container is surely gone, and its processes with it.
func (p *Pool) removeContainer(ctx context.Context, name string) error {
	giveUp := time.Now().Add(outagePatience)
	for {
		err := p.docker.ContainerRemove(ctx, name, dockercontainer.RemoveOptions{Force: true})
		if err == nil || cerrdefs.IsNotFound(err) {
			return nil
		}
		// A conflict means that the container is removing itself.
		if ctx.Err() != nil || !cerrdefs.IsConflict(err) && time.Now().After(giveUp) {
			return fmt.Errorf("remove container %s: %w", name, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (p *Pool) removeNetwork(ctx context.Context, name string) error {
	if err := p.docker.NetworkRemove(ctx, name); err != nil && !cerrdefs.IsNotFound(err) {
		return fmt.Errorf("remove network %s: %w", name, err)
	}
	return nil
}
