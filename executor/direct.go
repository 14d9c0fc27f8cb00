package executor

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/dashback/sandbox/internal/frame"
)

// offer is a socket that a starting supervisor may connect to, so that the engine needn't relay its
// frames. It has a folder to itself, which one container mounts, and which is gone before any command runs.
type offer struct {
	dir      string
	listener *net.UnixListener
}

func (p *Pool) newOffer() (*offer, error) {
	dir, err := p.newFolder()
	if err != nil {
		return nil, err
	}
	o := &offer{dir: dir}
	if err := o.listen(); err != nil {
		o.withdraw()
		return nil, err
	}
	return o, nil
}

func (o *offer) listen() error {
	if err := os.Chmod(o.dir, 0o700); err != nil {
		return err
	}
	dir, err := os.Open(o.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	// A socket's address holds only 107 bytes, and the folder's path may be longer.
	short := fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), frame.SocketName)
	if o.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: short}); err != nil {
		return err
	}
	o.listener.SetUnlinkOnClose(false)
	return os.Chmod(filepath.Join(o.dir, frame.SocketName), 0o666) // the folder's mode guards it
}

// accept returns the connection that the supervisor says it has made.
func (o *offer) accept() (*net.UnixConn, error) {
	if o == nil {
		return nil, errors.New("no socket was offered")
	}
	_ = o.listener.SetDeadline(time.Now().Add(startPatience))
	return o.listener.AcceptUnix()
}

func (o *offer) withdraw() {
	if o.listener != nil {
		_ = o.listener.Close()
	}
	_ = os.RemoveAll(o.dir) // the next pool tries again
}

// socketReader reports a peer that ended with frames unread like any other that ended. All that it
// wrote has been delivered by then.
type socketReader struct{ conn *net.UnixConn }

func (r socketReader) Read(p []byte) (int, error) {
	n, err := r.conn.Read(p)
	if errors.Is(err, syscall.ECONNRESET) {
		err = io.EOF
	}
	return n, err
}

// followAttach ends the socket when the attach stream ends, so that a container which the engine has
// let go of ends too. Frames that have arrived can still be read.
func (c *container) followAttach(socket *net.UnixConn) {
	_, _ = io.Copy(io.Discard, c.stream)
	_ = socket.CloseRead()
	_ = socket.CloseWrite()
}
