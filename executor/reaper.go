package executor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	dockercontainer "github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/network"
	"golang.org/x/sync/errgroup"
)

const (
	// sweepPeriod is the time between sweeps, and sweepRetry that after a removal or a sweep failed.
	sweepPeriod = time.Minute
	sweepRetry  = 2 * time.Second
)

// reap removes what the pool lost track of while the engine was away.
func (p *Pool) reap(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(sweepRetry):
		}
		p.mu.Lock()
		due := time.Now().After(p.sweepAt)
		p.mu.Unlock()
		if due {
			limited, cancel := context.WithTimeout(ctx, engineTimeout)
			if err := p.sweep(limited); err != nil {
				p.cfg.Logger.Debug("could not look for leftover containers", "error", err)
			}
			cancel()
		}
	}
}

// sweep removes the containers and networks that have the pool's label, and that it doesn't know.
func (p *Pool) sweep(ctx context.Context) error {
	p.mu.Lock()
	p.sweepAt = time.Now().Add(sweepPeriod)
	doubted := maps.Clone(p.unconfirmed)
	p.mu.Unlock()

	err := p.removeStrays(ctx)

	p.mu.Lock()
	defer p.mu.Unlock()
	if err != nil {
		p.sweepAt = time.Time{}
		return fmt.Errorf("remove leftover containers: %w", err)
	}
	maps.DeleteFunc(p.unconfirmed, func(dir, name string) bool { return doubted[dir] == name })
	return nil
}

func (p *Pool) removeStrays(ctx context.Context) error {
	ours := filters.NewArgs(filters.Arg("label", ownerLabel+"="+p.label))
	known := func(name string) bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return p.containers[strings.TrimPrefix(name, "/")] != nil
	}
	containers, err := p.docker.ContainerList(ctx, dockercontainer.ListOptions{All: true, Filters: ours})
	if err != nil {
		return err
	}
	var removals errgroup.Group
	removals.SetLimit(4)
	for _, c := range containers {
		if len(c.Names) == 0 || !known(c.Names[0]) {
			removals.Go(func() error { return p.removeContainer(ctx, c.ID) })
		}
	}
	if err := removals.Wait(); err != nil {
		return err
	}
	networks, err := p.docker.NetworkList(ctx, network.ListOptions{Filters: ours})
	for _, n := range networks {
		if !known(n.Name) {
			err = errors.Join(err, p.removeNetwork(ctx, n.ID))
		}
	}
	return err
}
