package testserver

import (
	"context"
	"errors"
	"net"
	"time"
)

// requestTimeout bounds one request that this package makes of a server.
const requestTimeout = 30 * time.Second

func dial(addr string) (net.Conn, error) {
	dialer := net.Dialer{Timeout: requestTimeout}
	return dialer.DialContext(context.Background(), "tcp", addr)
}

// converse runs talk on a connection that lasts for that call alone.
func converse(addr string, talk func(net.Conn) error) (err error) {
	conn, err := dial(addr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if err := conn.SetDeadline(time.Now().Add(requestTimeout)); err != nil {
		return err
	}
	return talk(conn)
}
