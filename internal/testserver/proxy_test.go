package testserver

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
)

// proxiedCounter returns a proxy in front of a server that counts the requests it has served.
func proxiedCounter(t *testing.T) (*Proxy, *atomic.Int64) {
	t.Helper()
	var served atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { served.Add(1) }))
	t.Cleanup(server.Close)
	return NewProxy(t, server.Listener.Addr().String()), &served
}

// answered makes count requests and reports which got a reply.
func answered(proxy *Proxy, count int) []bool {
	outcomes := make([]bool, count)
	for i := range outcomes {
		_, err := callHTTP(http.MethodPost, "http://"+proxy.Addr, http.Header{}, "")
		outcomes[i] = err == nil
	}
	return outcomes
}

func TestProxyDropsRepliesAfterTheServerActs(t *testing.T) {
	proxy, served := proxiedCounter(t)
	proxy.DropNextReplies(2)
	if got := answered(proxy, 3); !slices.Equal(got, []bool{false, false, true}) {
		t.Errorf("answered = %v, want only the third", got)
	}
	if served.Load() != 3 || proxy.RoundTrips() != 3 || proxy.Dropped() != 2 {
		t.Errorf("served %d, round trips %d, dropped %d; want 3, 3, 2", served.Load(), proxy.RoundTrips(), proxy.Dropped())
	}
}

func TestProxyRepeatsItsDropsForASeed(t *testing.T) {
	proxy, _ := proxiedCounter(t)
	proxy.DropReplies(0.5, 7)
	first := answered(proxy, 32)
	proxy.DropReplies(0.5, 7)
	second := answered(proxy, 32)
	if !slices.Equal(first, second) || !slices.Contains(first, true) || !slices.Contains(first, false) {
		t.Errorf("want the same mix of outcomes twice, got\n%v\n%v", first, second)
	}
}

func TestProxyOutage(t *testing.T) {
	proxy, served := proxiedCounter(t)
	open, err := dial(proxy.Addr)
	must(t, err)
	proxy.Down()
	if _, err := open.Read(make([]byte, 1)); err == nil {
		t.Error("an open connection survived the outage")
	}
	must(t, open.Close())
	if answered(proxy, 1)[0] || served.Load() != 0 {
		t.Error("a request got through the outage")
	}
	must(t, proxy.Up())
	if !answered(proxy, 1)[0] {
		t.Error("no reply after the outage")
	}
}
