package executor

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	dockercontainer "github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/mount"
)

// skipNetworkSetup spares a container that has only loopback the engine's network set-up, which is about
// half of its start. The runtime still makes its namespace, but the engine no longer writes the resolver's
// files, so they come from the returned folder. Remove that with the container.
func (p *Pool) skipNetworkSetup(config *dockercontainer.Config, host *dockercontainer.HostConfig) (string, error) {
	dir, err := p.newFolder()
	if err != nil {
		return "", err
	}
	hosts := "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
	for _, entry := range host.ExtraHosts {
		name, addr, _ := strings.Cut(entry, ":")
		hosts += addr + "\t" + name + "\n"
	}
	resolver := "nameserver " + host.DNS[0] + "\noptions " + strings.Join(host.DNSOptions, " ") + "\n"

	var mounts []mount.Mount
	for name, text := range map[string]string{"hosts": hosts, "resolv.conf": resolver} {
		path := filepath.Join(dir, name)
		// Whatever the worker's umask, commands must be able to read them.
		err = errors.Join(err, os.WriteFile(path, []byte(text), 0o644), os.Chmod(path, 0o644))
		mounts = append(mounts, mount.Mount{Type: mount.TypeBind, Source: p.cfg.HostPath(path), Target: "/etc/" + name, ReadOnly: true})
	}
	if err != nil {
		_ = os.RemoveAll(dir) // the next pool tries again
		return "", err
	}
	config.NetworkDisabled, host.Mounts = true, append(host.Mounts, mounts...)
	return dir, nil
}
