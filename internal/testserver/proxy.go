package testserver

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Proxy forwards TCP connections to a server, and fails on request. It is safe for concurrent use.
//
// It knows no protocol. A round trip is the first bytes from the server after bytes from the client,
// so a handshake counts, and a pipeline counts once unless the server answers while it is being sent.
type Proxy struct {
	// Addr is the host:port for clients.
	Addr string

	target string
	ports  *portRange
	faults replyFaults

	mu   sync.Mutex
	stop func() // Nil while the proxy is down.
}

// StartProxy starts a proxy in front of the host:port target.
func StartProxy(target string) (*Proxy, error) {
	ports, err := reservePorts(1)
	if err != nil {
		return nil, err
	}
	proxy := &Proxy{Addr: hostPort(loopback, ports.first), target: target, ports: ports}
	if err := proxy.Up(); err != nil {
		ports.release()
		return nil, err
	}
	return proxy, nil
}

// Down cuts every connection and refuses new ones until Up.
func (p *Proxy) Down() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stop != nil {
		p.stop()
		p.stop = nil
	}
}

// Up ends an outage.
func (p *Proxy) Up() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stop != nil {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", p.Addr)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			serving.Go(func() { p.relay(ctx, client) })
		}
	})
	p.stop = func() {
		_ = listener.Close()
		cancel()
		serving.Wait()
	}
	return nil
}

// Close stops the proxy and waits for its goroutines.
func (p *Proxy) Close() error {
	p.Down()
	p.ports.release()
	return nil
}

// relay joins a client to the server until either hangs up, a reply is dropped or ctx ends.
func (p *Proxy) relay(ctx context.Context, client net.Conn) {
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		_ = client.Close()
		return
	}
	ctx, cut := context.WithCancel(ctx)
	defer cut()
	var awaitingReply atomic.Bool
	var directions sync.WaitGroup
	directions.Go(func() {
		defer cut()
		forward(server, client, func() bool { awaitingReply.Store(true); return true })
	})
	directions.Go(func() {
		defer cut()
		forward(client, server, func() bool { return !awaitingReply.Swap(false) || p.faults.admitReply() })
	})
	<-ctx.Done()
	_ = client.Close()
	_ = server.Close()
	directions.Wait()
}

// forward copies until either side fails or admit, asked before each write, says no.
func forward(to io.Writer, from io.Reader, admit func() bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !admit() {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}
