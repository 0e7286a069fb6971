// Package testcluster connects tests and benchmarks to the CQL nodes that
// package testserver runs, and gives each its own keyspaces.
//
// Each helper that takes a testing.TB fails the test on an error and cleans up
// with it. Its twin returns the error and leaves the cleanup to the caller.
package testcluster

import (
	"context"
	"io"
	"log"
	"net"
	"testing"
	"time"

	"github.com/gocql/gocql"

	"github.com/lethe/lethe/internal/testserver"
)

const (
	requestTimeout = 30 * time.Second // above the servers' own, for a loaded machine
	reconnectEvery = 50 * time.Millisecond
)

// ClusterConfig returns the settings that [Connect] uses.
func ClusterConfig(addrs ...string) *gocql.ClusterConfig {
	config := gocql.NewCluster(addrs...)
	config.ProtoVersion = 4
	config.Timeout, config.ConnectTimeout = requestTimeout, requestTimeout
	config.ReconnectInterval = reconnectEvery
	config.ReconnectionPolicy = &gocql.ConstantReconnectionPolicy{MaxRetries: 1}
	config.Logger = log.New(io.Discard, "", 0)
	// Other tests change their schemas on the same node all the time.
	config.Events.DisableSchemaEvents = true
	return config
}

// Connect opens a session that reconnects quickly after an outage.
func Connect(addrs ...string) (*gocql.Session, error) {
	return ClusterConfig(addrs...).CreateSession()
}

// ConnectVia is [Connect] to the single node at addr, with all traffic through proxy.
func ConnectVia(addr string, proxy *testserver.Proxy) (*gocql.Session, error) {
	config := ClusterConfig(addr)
	config.Dialer = Via(proxy)
	return config.CreateSession()
}

// Session is [Connect] for a test.
func Session(tb testing.TB, addrs ...string) *gocql.Session {
	tb.Helper()
	session, err := Connect(addrs...)
	return closeWithTest(tb, session, err)
}

// ProxiedSession is [ConnectVia] for a test, with a new proxy.
func ProxiedSession(tb testing.TB, addr string) (*gocql.Session, *testserver.Proxy) {
	tb.Helper()
	proxy := testserver.NewProxy(tb, addr)
	session, err := ConnectVia(addr, proxy)
	return closeWithTest(tb, session, err), proxy
}

// AwaitSession waits until a session answers again after an outage.
func AwaitSession(tb testing.TB, session *gocql.Session) {
	tb.Helper()
	deadline := time.Now().Add(2 * requestTimeout)
	for {
		_, err := datacenter(tb.Context(), session)
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatalf("reconnect to CQL: %v", err)
		}
		time.Sleep(reconnectEvery)
	}
}

func closeWithTest(tb testing.TB, session *gocql.Session, err error) *gocql.Session {
	tb.Helper()
	if err != nil {
		tb.Fatalf("connect to CQL: %v", err)
	}
	tb.Cleanup(session.Close)
	return session
}

// Via returns a dialer that reaches proxy whichever address the driver asks for.
func Via(proxy *testserver.Proxy) gocql.Dialer { return proxyDialer{proxy.Addr} }

type proxyDialer struct{ proxy string }

func (d proxyDialer) DialContext(ctx context.Context, network, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, network, d.proxy)
}
