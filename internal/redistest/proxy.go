package redistest

import (
	"context"
	"net"
	"sync"
	"testing"
)

// Verdict is what a proxy does with some bytes.
type Verdict int

// The verdicts.
const (
	Pass Verdict = iota
	// Drop loses the bytes, and keeps the connection.
	Drop
	// Cut loses the bytes, and closes the connection.
	Cut
)

// Proxy passes connections on to a server, and returns its own address. Judge sees each read in either
// direction, one at a time.
func Proxy(t testing.TB, server string, judge func(toServer bool, data []byte) Verdict) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	var goroutines sync.WaitGroup
	var mu sync.Mutex
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(func() {
		stop()
		_ = listener.Close()
		goroutines.Wait()
	})
	carry := func(from, to net.Conn, toServer bool) {
		defer to.Close()
		defer context.AfterFunc(ctx, func() { _ = from.Close() })()
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			mu.Lock()
			verdict := judge(toServer, buffer[:n])
			mu.Unlock()
			if verdict == Pass {
				_, err = to.Write(buffer[:n])
			}
			if verdict == Cut || err != nil {
				return
			}
		}
	}
	goroutines.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			upstream, err := net.Dial("tcp", server)
			if err != nil {
				_ = client.Close()
				continue
			}
			goroutines.Go(func() { carry(client, upstream, true) })
			goroutines.Go(func() { carry(upstream, client, false) })
		}
	})
	return listener.Addr().String()
}
